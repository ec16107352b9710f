//! The viewer, `tail` and `export`.

mod door;
mod pages;
mod text;
