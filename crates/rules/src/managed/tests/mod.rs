//! Transcripts: the rules on several stations, with no actor, socket or store.

mod forgeries;
mod joining;
mod lan;
mod old_outbox;
mod roster;
mod table;
mod wire;
