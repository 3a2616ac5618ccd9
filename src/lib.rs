//! The core of hornbeam. Data flows one way: table → bins → trees → model.
//!
//! Each module uses only those declared above it.

pub mod error;

pub mod runtime;

pub mod kernels;

pub mod data;

pub mod loss;

pub mod tree;

pub mod store;

pub mod model;

pub mod linear;

pub mod learn;

#[cfg(feature = "python")]
mod python;

#[cfg(test)]
mod testing;
