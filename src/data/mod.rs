//! From the user's columns to bins.

mod binning;
mod derived;
mod disk;
mod examples;
mod input;

pub use binning::binned::{BinnedColumn, Codes};
pub use binning::bins::{Binning, FeatureBins};
pub use binning::panels::{CELL_GROUP, Field, Panel, PanelCodes, Panels};
pub use binning::ranked::{Entry, Home, MISSING, RankTable, Ranked, Ranking};
pub use binning::sparse::{SparseCodes, SparseColumn, SparseFeature, SparsePanel, SparseRows};
pub use binning::tiles::{spans, workers_for};
pub use derived::{
    Background, Derived, DerivedTile, Deriver, KeyPart, KeySpace, Lookup, Statistic, Term,
    calendar, text,
};
pub use disk::shards::{
    BlockOutcomes, BlockSpan, Caps, Destination, Fetched, OutcomeLayout, Shards, Wanted,
};
pub use disk::spool::{Batch, Finishing, Spool};
pub use examples::{Examples, FloatColumns, TargetTotals, Targets};
pub use input::chunk::{Bytes, Chunk, Element, Matrix, Validity};
pub use input::column::Tick;
pub use input::conventions::{Coding, Conventions, NEAR_ZERO, Zeros, boundary};
pub use input::free_text::FreeText;
pub use input::lists::{Items, List, ListChunk, Lists};
pub use input::origin::Origin;
pub use input::raw_column::RawColumn;
pub use input::reader::{Reader, Row, Scalar};
pub use input::revision::{Profile, Revision};
pub use input::schema::{Feature, FeatureKind, Labels, Schema, positional_name};
pub use input::sparse_matrix::{Axis, SparseMatrix, Stored};
pub use input::spelling::Spellings;
pub use input::subset::Subset;
pub use input::table::Table;
pub use input::text::{Strings, TextChunk};
