//! The one tree type, and how it is grown.

mod flat;

pub use flat::{Node, Rule, Split, Tree};
