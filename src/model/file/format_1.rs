//! Format 1, which held one tree model and had the metadata in that model's first section.

use super::section::Section;
use super::trees::{self, Extra, Head};
use super::{Attachment, Decoded};
use crate::error::Result;
use crate::runtime::Workers;

/// The model becomes the only attachment. Python's `format_1.py` converts the metadata.
pub fn decode<'a>(first: &Section, batches: &[Section], workers: Workers) -> Result<Decoded<'a>> {
    let (metadata, schema, derived, link, base_scores, combination, costs) = first.unpack()?;
    let head = Head { schema, derived, link, base_scores, extras: Extra::list(combination, costs) };
    Ok((metadata, vec![Attachment::Model(trees::unpack(head, batches, workers)?)]))
}
