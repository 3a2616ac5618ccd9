//! The learners: short loops around the grower.
