//! Tools that send mail, read it and follow it.

mod attaching;
mod choosing;
mod delivery_status;
mod direct;
mod inbox;
mod outcome;
mod question;
mod send;

pub use delivery_status::DeliveryStatus;
pub use inbox::CheckInbox;
pub use send::SendMessage;
