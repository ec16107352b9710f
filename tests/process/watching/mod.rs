//! The viewer, `tail` and `export`.

mod access;
mod pages;
mod text;
