//! Columns of lists: embeddings, and sets of tags.
//!
//! Such a column keeps its place in the schema as a feature without values. Its parts, which are
//! an embedding's elements or a 0 or 1 for each tag, are numeric features that follow all of the
//! user's columns. So a column's position is its feature's, and learners need not know of lists.

use std::cmp::Reverse;
use std::iter::repeat_n;
use std::ops::Range;
use std::slice::from_ref;
use std::sync::Arc;

use crate::data::input::column::{Column, NO_LEVEL};
use crate::data::input::levels::{find_text, number};
use crate::data::input::raw_column::mismatch;
use crate::data::text::FEWEST_ROWS;
use crate::data::{Chunk, Element, Feature, FeatureKind, Origin, Schema, TextChunk, Validity};
use crate::error::{Error, Result};
use crate::runtime::Workers;

/// Only the commonest tags are kept, since each is a feature that trees must search.
const MOST_TAGS: usize = 256;

pub struct Lists {
    pub chunks: Vec<ListChunk>,
    /// The length of every list, if the column's type fixes it.
    pub length: Option<usize>,
}

pub struct ListChunk {
    /// Each row's place among the items, unless its list is null.
    spans: Vec<Option<Range<usize>>>,
    items: Items,
}

pub enum Items {
    Numbers(Chunk),
    Text(TextChunk),
    /// There are none, or they are nulls of no type.
    Untyped,
}

/// One row's list.
pub enum List {
    Missing,
    Numbers(Vec<f64>),
    Tags(Vec<String>),
}

impl ListChunk {
    pub fn new(
        spans: impl Iterator<Item = Range<usize>>,
        validity: Option<Validity>,
        items: Items,
    ) -> Self {
        let mut spans = Vec::from_iter(spans.map(Some));
        let mut present = vec![true; spans.len()];
        if let Some(validity) = validity {
            validity.mask(0, &mut present, false);
        }
        spans.iter_mut().zip(present).filter(|pair| !pair.1).for_each(|(span, _)| *span = None);
        Self { spans, items }
    }

    /// The lists, which all have this length, one after another. Only nulls call for a copy.
    fn flat(&self, length: usize) -> Chunk {
        let first = self.spans.first().cloned().flatten().map_or(0, |span| span.start);
        let is_in_place = |(row, span): (usize, &Option<Range<usize>>)| {
            span.as_ref().is_some_and(|span| span.start == first + row * length)
        };
        if let Items::Numbers(items) = &self.items
            && items.validity.is_none()
            && items.element != Element::Bit
            && self.spans.iter().enumerate().all(is_in_place)
        {
            return Chunk { start: items.start + first * items.element.size(), ..items.clone() };
        }
        let mut values = vec![f64::NAN; self.spans.len() * length];
        for (span, out) in self.spans.iter().zip(values.chunks_exact_mut(length)) {
            if let (Some(span), Items::Numbers(items)) = (span, &self.items) {
                items.read(span.start, out);
            }
        }
        Chunk::owning(values)
    }

    /// Calls `visit(row, position)` on each item that is among some sorted tags.
    fn visit_tags(
        &self,
        tags: &[impl AsRef<[u8]> + Sync],
        workers: Workers,
        mut visit: impl FnMut(usize, usize),
    ) -> Result<()> {
        let Items::Text(items) = &self.items else { return Ok(()) };
        let codes = number(from_ref(items), workers)?
            .into_codes(workers, |label| find_text(tags, label))?;
        for (row, span) in self.spans.iter().enumerate() {
            let own = &codes[span.clone().unwrap_or_default()];
            own.iter().filter(|&&code| code != NO_LEVEL).for_each(|&at| visit(row, at as usize));
        }
        Ok(())
    }
}

impl Lists {
    pub fn n_rows(&self) -> usize {
        self.chunks.iter().map(|chunk| chunk.spans.len()).sum()
    }

    /// The row and the length of each list that is not null.
    fn lengths(&self) -> impl Iterator<Item = (usize, usize)> {
        let spans = self.chunks.iter().flat_map(|chunk| &chunk.spans).enumerate();
        spans.filter_map(|(row, span)| Some((row, span.as_ref()?.len())))
    }

    fn texts(&self) -> Vec<TextChunk> {
        let text = |chunk: &ListChunk| match &chunk.items {
            Items::Text(text) => Some(text.clone()),
            _ => None,
        };
        self.chunks.iter().filter_map(text).collect()
    }

    fn has_numbers(&self) -> bool {
        self.chunks.iter().any(|chunk| matches!(chunk.items, Items::Numbers(_)))
    }

    pub(in crate::data) fn learn(&self, name: String, workers: Workers) -> Result<Feature> {
        let origin = if self.has_numbers() {
            let first = self.lengths().map(|(_, length)| length).find(|&length| length > 0);
            Origin::Embedding(self.length.or(first).unwrap_or(0))
        } else {
            Origin::Tags(self.common_tags(workers)?)
        };
        Ok(Feature { name, kind: FeatureKind::Number, origin })
    }

    /// Sorted.
    fn common_tags(&self, workers: Workers) -> Result<Vec<String>> {
        let texts = self.texts();
        let tags = number(&texts, workers)?.levels(workers);
        let mut counts = vec![0; tags.len()];
        for chunk in &self.chunks {
            let mut last_rows = vec![usize::MAX; tags.len()];
            chunk.visit_tags(&tags, workers, |row, tag| {
                counts[tag] += u64::from(std::mem::replace(&mut last_rows[tag], row) != row);
            })?;
        }
        let mut kept = Vec::from_iter((0..tags.len()).filter(|&tag| counts[tag] >= FEWEST_ROWS));
        kept.sort_by_key(|&tag| Reverse(counts[tag]));
        kept.truncate(MOST_TAGS);
        kept.sort_unstable();
        Ok(kept.into_iter().map(|tag| String::from_utf8_lossy(tags[tag]).into()).collect())
    }

    /// Fails unless the lists are of the feature's type. Nulls are of any.
    pub(in crate::data) fn check_type(&self, feature: &Feature) -> Result<()> {
        let found = if self.has_numbers() { "embedding" } else { "tags" };
        let is_untyped = feature.is_list() && !self.has_numbers() && self.texts().is_empty();
        let is_unused = feature.takes_any_type() || feature.is_list() && feature.n_parts() == 0;
        if found == feature.type_name() || is_untyped || is_unused {
            return Ok(());
        }
        self.lengths().next().map_or(Ok(()), |_| Err(mismatch(feature, found)))
    }

    /// A column for each of the feature's parts.
    pub(in crate::data) fn parts(
        &self,
        feature: &Feature,
        workers: Workers,
    ) -> Result<Vec<Column>> {
        let mut parts = vec![Vec::new(); feature.n_parts()];
        match &feature.origin {
            &Origin::Embedding(length @ 1..) => {
                self.lengths().try_for_each(|(row, own)| check_length(feature, row, own))?;
                for chunk in &self.chunks {
                    let (flat, n_rows) = (chunk.flat(length), chunk.spans.len());
                    let (size, stride) = (flat.element.size(), flat.stride * length as isize);
                    for (at, part) in parts.iter_mut().enumerate() {
                        let start = flat.start + at * size;
                        part.push(Chunk { start, stride, n_rows, ..flat.clone() });
                    }
                }
            }
            Origin::Tags(tags) => {
                for chunk in &self.chunks {
                    let set = |bits: &mut [u8], row: usize| bits[row / 8] |= 1 << (row % 8);
                    let n_rows = chunk.spans.len();
                    let mut present = vec![0; n_rows.div_ceil(8)];
                    let mut by_tag = vec![present.clone(); tags.len()];
                    chunk.visit_tags(tags, workers, |row, tag| set(&mut by_tag[tag], row))?;
                    let rows = (0..n_rows).filter(|&row| chunk.spans[row].is_some());
                    rows.for_each(|row| set(&mut present, row));
                    let validity = Validity { bits: Arc::new(present), first_bit: 0 };
                    for (part, bits) in parts.iter_mut().zip(by_tag) {
                        part.push(Chunk {
                            bytes: Arc::new(bits),
                            element: Element::Bit,
                            swapped: false,
                            start: 0,
                            stride: 1,
                            n_rows,
                            validity: Some(validity.clone()),
                        });
                    }
                }
            }
            _ => {}
        }
        Ok(parts.into_iter().map(|chunks| Column::borrowing(chunks, None)).collect())
    }
}

impl List {
    /// Adds the value of each of the feature's parts.
    pub(in crate::data) fn add_parts(self, feature: &Feature, out: &mut Vec<f64>) -> Result<()> {
        match (self, &feature.origin) {
            _ if feature.n_parts() == 0 => {}
            (Self::Missing, _) => out.extend(repeat_n(f64::NAN, feature.n_parts())),
            (Self::Numbers(values), Origin::Embedding(_)) => {
                check_length(feature, 0, values.len())?;
                out.extend(values);
            }
            (Self::Tags(own), Origin::Tags(tags)) => {
                let first = out.len();
                out.resize(first + tags.len(), 0.0);
                let known = own.iter().filter_map(|tag| tags.binary_search(tag).ok());
                known.for_each(|at| out[first + at] = 1.0);
            }
            (Self::Numbers(_), _) => return Err(mismatch(feature, "embedding")),
            (Self::Tags(_), _) => return Err(mismatch(feature, "tags")),
        }
        Ok(())
    }
}

fn check_length(feature: &Feature, row: usize, length: usize) -> Result<()> {
    if length == feature.n_parts() {
        return Ok(());
    }
    Err(Error::Value(format!(
        "column '{}' is an embedding of length {}, but its list in row {row} has length {length}. \
         Give every list one length, or use a null. Lists of ids can be tags, as strings.",
        feature.name,
        feature.n_parts()
    )))
}

impl Feature {
    pub fn is_list(&self) -> bool {
        matches!(self.origin, Origin::Embedding(_) | Origin::Tags(_))
    }

    /// Whether it is a list or a part of one.
    pub fn belongs_to_list(&self) -> bool {
        self.is_list() || self.origin == Origin::Part
    }

    pub fn n_parts(&self) -> usize {
        match &self.origin {
            Origin::Embedding(length) => *length,
            Origin::Tags(tags) => tags.len(),
            _ => 0,
        }
    }

    pub(in crate::data) fn parts(&self) -> impl Iterator<Item = Self> {
        (0..self.n_parts()).map(|at| {
            let name = match &self.origin {
                Origin::Tags(tags) => format!("{} has \"{}\"", self.name, tags[at]),
                _ => format!("{}[{at}]", self.name),
            };
            Self { name, kind: FeatureKind::Number, origin: Origin::Part }
        })
    }
}

impl Schema {
    /// The features that are the user's columns, which come before the parts of lists.
    pub fn columns(&self) -> &[Feature] {
        &self.features[..self.features.partition_point(|feature| feature.origin != Origin::Part)]
    }

    /// The positions of a column's parts.
    pub fn parts_of(&self, column: usize) -> Range<usize> {
        let earlier: usize = self.features[..column].iter().map(Feature::n_parts).sum();
        let first = self.columns().len() + earlier;
        first..first + self.features[column].n_parts()
    }

    /// For each feature, the position of the user's column that it is, or is a part of.
    pub fn owners(&self) -> Vec<usize> {
        let columns = self.columns().iter().enumerate();
        let of_parts = columns.flat_map(|(at, column)| repeat_n(at, column.n_parts()));
        (0..self.columns().len()).chain(of_parts).collect()
    }

    pub(in crate::data) fn has_parts_in_place(&self) -> bool {
        let (columns, parts) = self.features.split_at(self.columns().len());
        columns.iter().all(|column| column.origin != Origin::Part)
            && columns.iter().flat_map(Feature::parts).eq(parts.iter().cloned())
    }
}
