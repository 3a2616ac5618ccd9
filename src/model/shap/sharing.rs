//! Hands each derived column's SHAP values to the features that it is computed from, and
//! those of a list's parts to the list.
//!
//! In a row, each slot has shares among the features that add up to 1. With these as the rows of
//! `W`, SHAP values `v` become `Wᵀ v` and interaction values `M` become `Wᵀ M W`. So the first keep
//! their sum, and the second stay symmetric with rows that add up to the first.
//!
//! Shares alone cannot say that one source raised the output while another lowered it by as much.
//! So a column's main effect is divided by what each source did, as `effects.rs` finds it, and only
//! the rest of its value follows the shares.

use std::collections::BTreeSet;
use std::mem::take;

use super::Order;
use super::effects::{Coalitions, MainEffect, add_scaled};
use super::features::UsedFeatures;
use crate::data::{Background, Derived, Table, Term};
use crate::model::Model;

/// Keeps a linear column's shares small where its terms cancel: their sizes add up to less than 2.
const DAMPING: f64 = 0.125;

enum Recipients {
    /// Features with equal shares. A feature that is not derived has only itself.
    Equal(Vec<usize>),
    Terms(Vec<Term>),
}

/// An item whose columns' main effects are divided among its sources.
struct Divided {
    item: Derived,
    sources: Vec<usize>,
    /// The number of its first column.
    first: usize,
    /// Those of its columns that trees use: the place in the item, the slot and the main effect.
    columns: Vec<(usize, usize, MainEffect)>,
}

pub struct Sharing {
    divided: Vec<Divided>,
    slots: Vec<Recipients>,
    /// Every feature that can get a share, in increasing order.
    features: Vec<usize>,
    n_features: usize,
    n_outputs: usize,
}

/// For each slot, the features with their shares in one row.
pub type Shares = Vec<Vec<(usize, f64)>>;

/// Working space for one row.
#[derive(Default)]
pub struct Row {
    pub shares: Shares,
    coalitions: Coalitions,
    /// Of shape (sources, outputs).
    parts: Vec<f64>,
}

impl Divided {
    /// An item with few sources and no background, as in format 1, is divided by its shares alone.
    fn list(model: &Model, used: &UsedFeatures) -> Vec<Self> {
        let (schema, mut is_wanted) = (model.schema(), model.columns_in_use());
        let mut list = Vec::new();
        is_wanted[..schema.features.len()].fill(false);
        for (item, columns) in Derived::numbered(model.derived(), schema.features.len()) {
            let sources = item.sources();
            let is_long_sum = sources.len() > Background::MOST_SOURCES
                && sources.iter().all(|&source| source < schema.columns().len());
            let (first, own) = (columns.start, &mut is_wanted[columns]);
            if own.contains(&true) && (is_long_sum || item.background().is_some()) {
                list.push(Self { item: item.clone(), sources, first, columns: Vec::new() });
            } else {
                own.fill(false);
            }
        }
        let mut effects = MainEffect::of_columns(model, &is_wanted);
        for Self { item, first, columns, .. } in &mut list {
            for at in (*first..*first + item.width()).filter(|&at| is_wanted[at]) {
                columns.push((at - *first, used.slots[at] as usize, take(&mut effects[at])));
            }
        }
        list
    }
}

impl Sharing {
    /// `None` if trees split only on the user's own columns.
    pub fn of(model: &Model, used: &UsedFeatures) -> Option<Self> {
        let n_features = model.schema().columns().len();
        used.features.last().filter(|&&last| last >= n_features)?;
        let owners = model.schema().owners();
        let owners_of = |features: Vec<usize>| {
            Vec::from_iter(BTreeSet::from_iter(features.into_iter().map(|at| owners[at])))
        };
        let items: Vec<_> = Derived::columns(model.derived()).map(|(item, _)| item).collect();
        let item_of = |column: usize| column.checked_sub(owners.len()).map(|at| items[at]);
        let recipients = |&column: &usize| match item_of(column) {
            None => Recipients::Equal(vec![owners[column]]),
            Some(Derived::Linear(terms, _))
                if terms.iter().all(|term| term.feature < n_features) =>
            {
                Recipients::Terms(terms.clone())
            }
            Some(item) => Recipients::Equal(owners_of(item.sources())),
        };
        let plain = used.features.iter().filter(|&&column| column < owners.len());
        let features = owners_of(plain.chain(used.deriver.sources()).copied().collect());
        let slots = used.features.iter().map(recipients).collect();
        let divided = Divided::list(model, used);
        Some(Self { divided, slots, features, n_features, n_outputs: model.n_outputs() })
    }

    /// `value_of` gives the row's value of a source.
    pub fn find_shares(&self, value_of: impl Fn(usize) -> f64, shares: &mut Shares) {
        shares.resize(self.slots.len(), Vec::new());
        for (recipients, shares) in self.slots.iter().zip(shares) {
            shares.clear();
            match recipients {
                Recipients::Equal(features) => {
                    shares.extend(features.iter().map(|&at| (at, 1.0 / features.len() as f64)));
                }
                Recipients::Terms(terms) => {
                    let part = |term: &Term| (term.feature, term.value(value_of(term.feature)));
                    shares.extend(terms.iter().map(part));
                    share_terms(shares);
                }
            }
        }
    }

    /// Adds to `out` what each source did, less what its share will give it of that, so the total
    /// is unchanged. Where there is a background, the shares become the sizes of what each did.
    pub fn move_main_effects(
        &self,
        table: &Table,
        value_of: impl Fn(usize) -> f64,
        order: Order,
        Row { shares, coalitions, parts }: &mut Row,
        out: &mut [f64],
    ) {
        let n_outputs = self.n_outputs;
        let stride = n_outputs * if order == Order::Pairs { self.n_features + 1 } else { 1 };
        let size = |parts: &[f64]| parts.iter().map(|part| part.abs()).sum::<f64>();
        let mut total = vec![0.0; n_outputs];
        for Divided { item, sources, first, columns } in &self.divided {
            if let Some(background) = item.background() {
                coalitions.evaluate((item, sources, background), table, &value_of);
            }
            for (place, slot, effect) in columns {
                let shares = &mut shares[*slot];
                if let (Derived::Linear(terms, _), None) = (item, item.background()) {
                    parts.resize(terms.len() * n_outputs, 0.0);
                    effect.divide_sum(terms, &value_of, parts);
                } else {
                    parts.resize(sources.len() * n_outputs, 0.0);
                    coalitions.divide(*place, value_of(first + place), effect, parts);
                    let (whole, equal) = (size(parts), 1.0 / sources.len() as f64);
                    let share = |own| if whole.is_normal() { size(own) / whole } else { equal };
                    shares.clear();
                    shares.extend(sources.iter().copied().zip(parts.chunks(n_outputs).map(share)));
                }
                total.fill(0.0);
                parts.chunks(n_outputs).for_each(|own| add_scaled(&mut total, 1.0, own));
                for (&(feature, share), own) in shares.iter().zip(parts.chunks(n_outputs)) {
                    add_scaled(&mut out[feature * stride..], 1.0, own);
                    add_scaled(&mut out[feature * stride..], -share, &total);
                }
            }
        }
    }

    /// Adds `values`, of shape (slots, outputs), to `out`, of shape (features, outputs).
    pub fn add_singles(&self, shares: &Shares, values: &[f64], out: &mut [f64]) {
        for (shares, values) in shares.iter().zip(values.chunks_exact(self.n_outputs)) {
            for &(feature, share) in shares {
                add_scaled(&mut out[feature * self.n_outputs..], share, values);
            }
        }
    }

    /// The same from (slots, slots, outputs) to (features, features, outputs). A linear column's
    /// main effect stays on the diagonal, since its terms only add up.
    pub fn add_pairs(&self, shares: &Shares, values: &mut [f64], out: &mut [f64]) {
        let (n_outputs, width) = (self.n_outputs, self.n_features * self.n_outputs);
        let cell = |one: usize, other: usize| one * width + other * n_outputs;
        let mut by_feature = vec![0.0; width];
        for (slot, values) in values.chunks_exact_mut(shares.len() * n_outputs).enumerate() {
            if matches!(self.slots[slot], Recipients::Terms(_)) {
                let main = &mut values[slot * n_outputs..][..n_outputs];
                for &(feature, share) in &shares[slot] {
                    add_scaled(&mut out[cell(feature, feature)..], share, main);
                }
                main.fill(0.0);
            }
            by_feature.fill(0.0);
            self.add_singles(shares, values, &mut by_feature);
            for &(feature, share) in &shares[slot] {
                add_scaled(&mut out[cell(feature, 0)..], share, &by_feature);
            }
        }
        // The two sides of the diagonal were rounded differently.
        for (at, &one) in self.features.iter().enumerate() {
            for &other in &self.features[..at] {
                out.copy_within(cell(one, other)..cell(one, other) + n_outputs, cell(other, one));
            }
        }
    }
}

/// Turns the values of a sum's terms into their shares. A term of zero gets none, and one that
/// pulls against the sum gets a negative share unless the sum nearly cancels.
fn share_terms(terms: &mut [(usize, f64)]) {
    let size: f64 = terms.iter().map(|(_, value)| value.abs()).sum();
    if size == 0.0 || !size.is_finite() {
        let equal = 1.0 / terms.len() as f64;
        return terms.iter_mut().for_each(|(_, share)| *share = equal);
    }
    let lean = terms.iter().map(|(_, value)| value).sum::<f64>() / size;
    for (_, share) in terms {
        let part = *share / size;
        *share = (part * lean + DAMPING * part.abs()) / (lean * lean + DAMPING);
    }
}
