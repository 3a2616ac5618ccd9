//! The columns that a model computes from one feature's strings.

mod detect;
mod tokens;
mod vocabulary;

use std::ops::Range;
use std::sync::Arc;

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

pub use detect::{FEWEST_ROWS, TextEvidence};
pub use tokens::{Token, Tokeniser, first_number, hash_text};
pub use vocabulary::{Bag, Vocabulary};

use super::{Statistic, require};
use crate::data::Table;
use crate::error::Result;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum TextColumn {
    /// A linear function of the TF-IDF vector, which estimates this statistic less its mean.
    Score(Statistic),
    /// Whether the word or pair with this number occurs.
    Word(u32),
    /// In characters.
    Length,
    FirstNumber,
}

/// Every column is missing where the string is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TextColumns {
    pub feature: usize,
    /// The scores come first.
    pub columns: Vec<TextColumn>,
    pub vocabulary: Arc<Vocabulary>,
    /// Of shape (tokens, scores), and multiplied by the tokens' IDF already.
    pub weights: Vec<f32>,
}

impl TextColumns {
    pub fn n_scores(&self) -> usize {
        self.columns.iter().take_while(|column| matches!(column, TextColumn::Score(_))).count()
    }

    pub(super) fn check(&self) -> Result<()> {
        let (Vocabulary { spellings, n_words, idf, .. }, n_scores) =
            (&*self.vocabulary, self.n_scores());
        let is_known = |column: &TextColumn| match *column {
            TextColumn::Score(_) => false,
            TextColumn::Word(word) => (word as usize) < *n_words,
            TextColumn::Length | TextColumn::FirstNumber => true,
        };
        let fits = *n_words <= spellings.len()
            && idf.len() == spellings.len()
            && Some(self.weights.len()) == spellings.len().checked_mul(n_scores)
            && !self.columns.is_empty()
            && self.columns[n_scores..].iter().all(is_known);
        require(fits, "a text's columns do not match its vocabulary")
    }

    /// Only the columns at these increasing places, and only the tokens that they need.
    pub fn select(&self, places: &[usize]) -> Self {
        let n_scores = self.n_scores();
        let scores = &places[..places.partition_point(|&place| place < n_scores)];
        let mut columns = Vec::from_iter(places.iter().map(|&place| self.columns[place]));
        let (mut vocabulary, mut weights) = (Arc::clone(&self.vocabulary), Vec::new());
        if scores.is_empty() {
            let mut words = Vec::new();
            for column in &mut columns {
                if let TextColumn::Word(word) = column {
                    words.push(self.vocabulary.spellings[*word as usize].clone());
                    *word = words.len() as u32 - 1;
                }
            }
            let n_words = words.len();
            vocabulary = Arc::new(Vocabulary::new(words, n_words, vec![1.0; n_words]));
        } else {
            let of_tokens = self.weights.chunks_exact(n_scores);
            weights.extend(of_tokens.flat_map(|own| scores.iter().map(|&place| own[place])));
        }
        Self { feature: self.feature, columns, vocabulary, weights }
    }

    /// Fills `out`, of shape (columns, rows).
    pub(super) fn evaluate(&self, table: &Table, rows: Range<usize>, out: &mut [f64]) {
        out.fill(f64::NAN);
        let Some(strings) = table.free_text(self.feature) else { return };
        let (mut bag, mut scores) = (Bag::default(), vec![0.0; self.n_scores()]);
        let mut firsts = HashMap::with_capacity(rows.len());
        for (at, row) in rows.clone().enumerate() {
            let Some(text) = strings.get(row) else { continue };
            // Short texts often repeat.
            let first = *firsts.entry(text.clone()).or_insert(at);
            if first < at {
                out.chunks_exact_mut(rows.len()).for_each(|column| column[at] = column[first]);
                continue;
            }
            self.score(&text, &mut bag, &mut scores);
            let cells = out[at..].iter_mut().step_by(rows.len());
            for (place, (cell, column)) in cells.zip(&self.columns).enumerate() {
                *cell = match *column {
                    TextColumn::Score(_) => scores[place].into(),
                    TextColumn::Word(word) => bag.has(word).into(),
                    TextColumn::Length => text.chars().count() as f64,
                    TextColumn::FirstNumber => first_number(&text),
                };
            }
        }
    }

    /// Finds a string's tokens, and writes its scores.
    pub fn score(&self, text: &str, bag: &mut Bag, scores: &mut [f32]) {
        scores.fill(0.0);
        if self.vocabulary.spellings.is_empty() {
            return;
        }
        self.vocabulary.fill(text, bag);
        let n_scores = scores.len();
        for block in bag.blocks().into_iter().filter(|_| n_scores > 0) {
            let scale = self.vocabulary.scale(block);
            for (place, score) in scores.iter_mut().enumerate() {
                let weights = block.iter().map(|&at| self.weights[at as usize * n_scores + place]);
                *score += scale * weights.sum::<f32>();
            }
        }
    }
}
