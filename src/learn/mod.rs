//! The learners: short loops around the grower.

pub mod booster;
pub mod ensemble;
pub mod forest;
