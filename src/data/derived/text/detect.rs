//! Tells text from the labels of a category, by whether a string's parts say more than the whole.

use hashbrown::HashMap;

use super::tokens::{Tokeniser, hash_text};
use crate::data::{FeatureKind, Labels, Profile};

/// No token, and no whole string of a text, is stored unless this many rows have it.
pub const FEWEST_ROWS: u64 = 5;
/// A label with this many rows is learned well enough by itself.
const AMPLE_ROWS: u64 = 20;
/// Words are worth reading if this share of the rows have a label of fewer rows.
const SCARCE_SHARE: f64 = 0.05;
const FEWEST_LABELS: usize = 16;
const LABELS_EXAMINED: usize = 2000;
const NEARLY_ALL: f64 = 0.9;

/// What a feature's labels show, gathered from any division of them.
#[derive(Default)]
pub struct TextEvidence {
    /// Those of least hash.
    sample: Vec<(u64, String)>,
    n_rows: u64,
    n_scarce_rows: u64,
}

impl TextEvidence {
    /// Takes in some labels, each with all its rows.
    pub fn add(&mut self, profile: &Profile, feature: usize) {
        let counts = profile.counts.iter().find(|&&(at, _)| at == feature);
        let (FeatureKind::Category(Labels::Text(labels)), Some((_, counts))) =
            (&profile.schema.features[feature].kind, counts)
        else {
            return;
        };
        self.n_rows += counts.iter().sum::<u64>();
        self.n_scarce_rows += counts.iter().filter(|&&count| count < AMPLE_ROWS).sum::<u64>();
        let mut hashed = Vec::from_iter(labels.iter().map(|label| (hash_text(label), label)));
        if hashed.len() > LABELS_EXAMINED {
            hashed.select_nth_unstable(LABELS_EXAMINED);
        }
        let least = hashed.into_iter().take(LABELS_EXAMINED);
        self.sample.extend(least.map(|(hash, label)| (hash, label.clone())));
        self.sample.sort_unstable();
        self.sample.truncate(LABELS_EXAMINED);
    }

    /// Whether they are quantities, such as "23.4 kmpl", or rare labels that share words.
    pub fn is_of_text(&self) -> bool {
        let has_scarce = self.n_scarce_rows as f64 >= SCARCE_SHARE * self.n_rows as f64;
        let sample = Vec::from_iter(self.sample.iter().map(|(_, label)| label.as_str()));
        sample.len() >= FEWEST_LABELS
            && (are_quantities(&sample) || has_scarce && share_words(&sample))
    }
}

/// Nearly all are a number with a unit before or after it, and the units are few.
fn are_quantities(labels: &[&str]) -> bool {
    let is_numeric = |c: char| c.is_ascii_digit() || matches!(c, '.' | ',' | '-');
    let mut units = HashMap::<_, usize>::new();
    for label in labels {
        let rest = label.trim().trim_start_matches(|c: char| !c.is_alphanumeric());
        let unit = rest.trim_start_matches(is_numeric);
        if unit.len() < rest.len() && label.trim().contains(|c| !is_numeric(c)) {
            *units.entry(unit.trim()).or_default() += 1;
        }
    }
    let n_shared: usize = units.values().filter(|&&count| count >= 3).sum();
    n_shared as f64 >= NEARLY_ALL * labels.len() as f64
}

/// Whether many labels have several words, of which one tells a group of labels from the rest. In
/// "store 12" no word does, since one is in every label and the other in a single one.
fn share_words(labels: &[&str]) -> bool {
    let mut tokeniser = Tokeniser::default();
    let words_of = |label: &&str| {
        let words = tokeniser.read(label).words().filter(|w| w.contains(char::is_alphanumeric));
        let mut keys = Vec::from_iter(words.map(hash_text));
        keys.sort_unstable();
        keys.dedup();
        keys
    };
    let words = Vec::from_iter(labels.iter().map(words_of));
    let mut counts = HashMap::<_, usize>::new();
    words.iter().flatten().for_each(|&word| *counts.entry(word).or_default() += 1);
    let is_telling =
        |word| (3..(NEARLY_ALL * labels.len() as f64) as usize).contains(&counts[word]);
    let n_told = words.iter().filter(|own| own.len() > 1 && own.iter().any(is_telling)).count();
    4 * n_told >= labels.len()
}
