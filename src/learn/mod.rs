//! The learners: short loops around the grower.

pub mod adaboost;
pub mod booster;
pub mod decision_tree;
pub mod derivation;
#[cfg(test)]
mod digest_tests;
pub mod ensemble;
pub mod forest;
pub mod gradient_boosting;
pub mod repeats;
