//! The learners: short loops around the grower.

pub mod booster;
