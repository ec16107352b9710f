//! Both ends of a stream of numbered frames, which carries each payload once and in order.

mod receive_cursor;
mod window;

pub use receive_cursor::{Position, ReceiveCursor};
pub use window::{Waiting, Window};
