//! From the user's columns to bins.

mod binned;
mod bins;
mod chunk;
mod column;
mod conventions;
mod derived;
mod digest;
mod level_index;
mod levels;
mod origin;
mod panels;
mod ranked;
mod reader;
mod revision;
mod schema;
mod shards;
mod sketch;
mod source;
mod sparse;
mod spelling;
mod spool;
mod survey;
mod table;
#[cfg(test)]
mod testing;
mod text;
mod tiles;

pub use binned::{BinnedColumn, Codes};
pub use bins::{Binning, FeatureBins};
pub use chunk::{Bytes, Chunk, Element, Matrix, Validity};
pub use column::Tick;
pub use conventions::{Coding, Conventions, NEAR_ZERO, Zeros};
pub use derived::{Derived, DerivedTile, Deriver, KeyPart, KeySpace, Lookup, Statistic, Term};
pub use origin::Origin;
pub use panels::{CELL_GROUP, Panel, PanelCodes, Panels};
pub use ranked::{Entry, Home, MISSING, RankTable, Ranked, Ranking};
pub use reader::{Reader, Scalar};
pub use revision::{Profile, Revision};
pub use schema::{Feature, FeatureKind, Labels, Schema, positional_name};
pub use shards::{
    AnswerLayout, Answers, BlockSpan, Caps, Destination, Fetched, Scan, Shards, TargetColumns,
    Wanted,
};
pub use source::Source;
pub use sparse::{
    Axis, SparseCodes, SparseColumn, SparseFeature, SparseMatrix, SparsePanel, SparseRows, Stored,
};
pub use spelling::Spellings;
pub use spool::{Batch, BatchTargets, Finishing, Spool};
pub use table::Table;
pub use text::{Strings, TextChunk};
pub use tiles::workers_for;
