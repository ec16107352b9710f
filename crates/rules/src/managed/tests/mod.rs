//! Transcripts: the rules on several stations, with no actor, socket or store.

mod forgeries;
mod joining;
mod lan;
mod roster;
mod table;
mod wire;
