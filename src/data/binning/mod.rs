//! From values to bin codes or ranks, laid out as the split finders read them.

pub(super) mod binned;
pub(super) mod bins;
pub(super) mod panels;
pub(super) mod ranked;
pub(super) mod sketch;
pub(super) mod sketch_pass;
pub(super) mod sparse;
#[cfg(test)]
pub(super) mod testing;
pub(super) mod tiles;
