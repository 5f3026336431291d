//! tenon's plugin ABI, and a thin layer over it. The C headers are the specification.
//!
//! A plugin is a `cdylib` that fills in [`tables`] and names them in [`plugin!`]. Each function of a
//! table gets a [`Call`], through which it reads and makes nodes.

mod abi;
mod call;
mod kinds;
mod plugin;
mod rewrite;
pub mod tables;

pub use abi::*;
pub use call::{Draft, Error};
pub use kinds::*;
pub use tables::*;
