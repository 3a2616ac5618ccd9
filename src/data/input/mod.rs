//! The user's columns, borrowed and lined up with a schema.

pub(super) mod chunk;
pub(super) mod column;
pub(super) mod conventions;
pub(super) mod digest;
pub(super) mod free_text;
pub(super) mod level_index;
pub(super) mod levels;
pub(super) mod lists;
pub(super) mod origin;
pub(super) mod raw_column;
pub(super) mod reader;
pub(super) mod revision;
pub(super) mod schema;
pub(super) mod sparse_matrix;
pub(super) mod spelling;
pub(super) mod subset;
pub(super) mod table;
pub(super) mod text;
