//! From values to bin codes or ranks, laid out as the split finders read them.

pub(super) mod binned;
pub(super) mod bins;
pub(super) mod panels;
pub(super) mod ranked;
pub(super) mod sketch;
pub(super) mod sparse;
pub(super) mod survey;
#[cfg(test)]
pub(super) mod testing;
pub(super) mod tiles;
