//! The words of a model's texts, and how much each one matters.

use super::Model;
use crate::data::text::{Bag, TextColumn};
use crate::data::{Derived, Statistic};
use crate::kernels::math::exp;

pub struct WordImportance {
    pub feature: usize,
    pub word: String,
    /// Its share of the model's total gain.
    pub importance: f64,
    /// The score, of largest size, of a string that is this word alone.
    pub score: f64,
    /// The class or target that the score is for, if there are several.
    pub output: Option<u32>,
}

impl Model {
    /// A word has the gain of the splits on its own column. It also shares the gain of each score
    /// with the other words, by the variance that it would add to that score by itself.
    pub fn word_importances(&self) -> Vec<WordImportance> {
        let gains = self.gains_by_column();
        let total = gains.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        let mut found = Vec::new();
        for (item, own) in Derived::numbered(&self.derived, self.schema.features.len()) {
            let Derived::Text(text) = item else { continue };
            let (gains, vocabulary) = (&gains[own], &text.vocabulary);
            let (words, mut bag) = (&vocabulary.spellings[..vocabulary.n_words], Bag::default());
            let scores_of = |word: &String| {
                let mut scores = vec![0.0; text.n_scores()];
                text.score(word, &mut bag, &mut scores);
                scores
            };
            let scores = Vec::from_iter(words.iter().map(scores_of));
            let entry = |word: &String| WordImportance {
                feature: text.feature,
                word: word.clone(),
                importance: 0.0,
                score: 0.0,
                output: None,
            };
            let mut entries = Vec::from_iter(words.iter().map(entry));
            for (place, (column, gain)) in text.columns.iter().zip(gains).enumerate() {
                match *column {
                    TextColumn::Word(word) => entries[word as usize].importance += gain / total,
                    TextColumn::Score(statistic) => {
                        // A word's own weight, not its pairs', and the share of rows that have it.
                        let variance = |(word, &idf): (usize, &f32)| {
                            let weight = f64::from(text.weights[word * text.n_scores() + place]);
                            let share = exp(1.0 - f64::from(idf));
                            weight * weight * share * (1.0 - share).max(0.0)
                        };
                        let variances =
                            vocabulary.idf[..words.len()].iter().enumerate().map(variance);
                        let sum = variances.clone().sum::<f64>().max(f64::MIN_POSITIVE);
                        for ((entry, variance), own) in
                            entries.iter_mut().zip(variances).zip(&scores)
                        {
                            entry.importance += gain / total * (variance / sum);
                            if f64::from(own[place]).abs() > entry.score.abs() {
                                entry.score = own[place].into();
                                entry.output = match statistic {
                                    Statistic::MeanOf(output) => Some(output),
                                    Statistic::Mean | Statistic::Count => None,
                                };
                            }
                        }
                    }
                    TextColumn::Length | TextColumn::FirstNumber => {}
                }
            }
            found.extend(entries.into_iter().filter(|entry| entry.importance > 0.0));
        }
        found.sort_by(|a, b| b.importance.total_cmp(&a.importance));
        found
    }
}
