//! Derived columns as they are stored.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::data::calendar::{Part, Zone};
use crate::data::text::TextColumns;
use crate::data::{Background, Derived, KeyPart, KeySpace, Lookup, Statistic, Term};
use crate::error::{Error, Result};

#[derive(Serialize, Deserialize)]
pub enum Item {
    Ratio(usize, usize),
    Product(usize, usize),
    Linear(Vec<Term>),
    Lookup {
        parts: Vec<KeyPart>,
        statistics: Vec<Statistic>,
        /// The gaps between the keys, from 0.
        key_gaps: Vec<u64>,
        default: Vec<f32>,
        /// Of shape (columns, keys), as [`to_planes`] gives them.
        #[serde(serialize_with = "write_bytes", deserialize_with = "read_bytes")]
        values: Vec<u8>,
    },
    Text(Arc<TextColumns>),
    Calendar(usize, Part, Zone),
    Difference(usize, usize),
}

/// All at once, where serde would take them one by one.
fn write_bytes<S: Serializer>(bytes: &[u8], serializer: S) -> std::result::Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

fn read_bytes<'a, D: Deserializer<'a>>(deserializer: D) -> std::result::Result<Vec<u8>, D::Error> {
    <&[u8]>::deserialize(deserializer).map(Vec::from)
}

impl Item {
    pub fn of(derived: &Derived) -> Self {
        match derived {
            Derived::Ratio(a, b, _) => Self::Ratio(*a, *b),
            Derived::Product(a, b, _) => Self::Product(*a, *b),
            Derived::Difference(a, b, _) => Self::Difference(*a, *b),
            Derived::Calendar(feature, part, zone) => Self::Calendar(*feature, *part, zone.clone()),
            Derived::Linear(terms, _) => Self::Linear(terms.clone()),
            Derived::Text(text) => Self::Text(Arc::clone(text)),
            Derived::Lookup(lookup) => {
                let keys = lookup.keys();
                let gaps = keys.iter().zip([0].iter().chain(keys)).map(|(next, last)| next - last);
                Self::Lookup {
                    parts: lookup.space().parts().into(),
                    statistics: lookup.statistics().into(),
                    key_gaps: gaps.collect(),
                    default: lookup.default_row().into(),
                    values: to_planes(&transposed(lookup.values(), lookup.width())),
                }
            }
        }
    }

    /// The item is still to be checked against the schema.
    pub fn restore(self) -> Result<Derived> {
        Ok(match self {
            Self::Ratio(a, b) => Derived::Ratio(a, b, Background::default()),
            Self::Product(a, b) => Derived::Product(a, b, Background::default()),
            Self::Difference(a, b) => Derived::Difference(a, b, Background::default()),
            Self::Calendar(feature, part, zone) => Derived::Calendar(feature, part, zone),
            Self::Linear(terms) => Derived::Linear(terms, Background::default()),
            Self::Text(text) => Derived::Text(text),
            Self::Lookup { parts, statistics, key_gaps: mut keys, default, values } => {
                for at in 1..keys.len() {
                    let key = keys[at].checked_add(keys[at - 1]);
                    keys[at] =
                        key.ok_or_else(|| Error::Value("a lookup's key overflows".into()))?;
                }
                let space = KeySpace::new(parts)?;
                let values = transposed(&from_planes(&values)?, keys.len().max(1));
                Derived::Lookup(Arc::new(Lookup::new(space, statistics, keys, values, &default)?))
            }
        })
    }
}

/// The columns of a matrix with rows of `width`, end to end.
fn transposed(values: &[f32], width: usize) -> Vec<f32> {
    (0..width).flat_map(|place| values.iter().skip(place).step_by(width)).copied().collect()
}

/// Every first byte, then every second, and so on, so that the exponents lie together.
fn to_planes(values: &[f32]) -> Vec<u8> {
    let mut planes = Vec::with_capacity(size_of_val(values));
    for place in 0..size_of::<f32>() {
        planes.extend(values.iter().map(|value| value.to_le_bytes()[place]));
    }
    planes
}

fn from_planes(planes: &[u8]) -> Result<Vec<f32>> {
    if !planes.len().is_multiple_of(size_of::<f32>()) {
        return Err(Error::Value("a column of floats is cut short".into()));
    }
    let len = planes.len() / size_of::<f32>();
    let value = |at| f32::from_le_bytes(std::array::from_fn(|place| planes[place * len + at]));
    Ok((0..len).map(value).collect())
}
