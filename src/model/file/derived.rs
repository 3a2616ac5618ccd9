//! Derived columns as they are stored.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::floats::Floats;
use crate::data::{Derived, KeyPart, KeySpace, Lookup, Statistic, Term};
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
        /// Of shape (columns, keys).
        values: Floats<f32>,
    },
}

impl Item {
    pub fn of(derived: &Derived) -> Self {
        match derived {
            Derived::Ratio(a, b) => Self::Ratio(*a, *b),
            Derived::Product(a, b) => Self::Product(*a, *b),
            Derived::Linear(terms) => Self::Linear(terms.clone()),
            Derived::Lookup(lookup) => {
                let keys = lookup.keys();
                let gaps = keys.iter().zip([0].iter().chain(keys)).map(|(next, last)| next - last);
                Self::Lookup {
                    parts: lookup.space().parts().into(),
                    statistics: lookup.statistics().into(),
                    key_gaps: gaps.collect(),
                    default: lookup.default_row().into(),
                    values: Floats(transposed(lookup.values(), lookup.width())),
                }
            }
        }
    }

    /// The item is still to be checked against the schema.
    pub fn restore(self) -> Result<Derived> {
        Ok(match self {
            Self::Ratio(a, b) => Derived::Ratio(a, b),
            Self::Product(a, b) => Derived::Product(a, b),
            Self::Linear(terms) => Derived::Linear(terms),
            Self::Lookup { parts, statistics, key_gaps: mut keys, default, values } => {
                for at in 1..keys.len() {
                    let key = keys[at].checked_add(keys[at - 1]);
                    keys[at] =
                        key.ok_or_else(|| Error::Value("a lookup's key overflows".into()))?;
                }
                let (space, values) =
                    (KeySpace::new(parts)?, transposed(&values.0, keys.len().max(1)));
                Derived::Lookup(Arc::new(Lookup::new(space, statistics, keys, values, &default)?))
            }
        })
    }
}

/// The columns of a matrix with rows of `width`, end to end.
fn transposed(values: &[f32], width: usize) -> Vec<f32> {
    (0..width).flat_map(|place| values.iter().skip(place).step_by(width)).copied().collect()
}
