//! Fits the columns of a text: a ridge regression on its TF-IDF vector, the words that say most
//! about the target, its length and its first number.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::sync::Arc;

use hashbrown::HashMap;

use super::quantiles::sample_indices;
use super::ridge::{Design, Lanes, Problem};
use super::view::{N_FOLDS, Response, TrainingView, gather};
use crate::data::text::{
    Bag, FEWEST_ROWS, TextColumn, TextColumns, Token, Tokeniser, Vocabulary, first_number,
};
use crate::data::{Chunk, Derived, FreeText, Statistic};
use crate::error::Result;
use crate::kernels::math::ln;
use crate::runtime::Workers;

/// The vocabulary and the regression come from a sample of about this much text.
const MOST_BYTES: usize = 32 << 20;
const MOST_ROWS: usize = 1 << 18;
const MOST_TOKENS: usize = 1 << 16;
const TASK_ROWS: usize = 1 << 11;
const PENALTY: f32 = 1.0;
const MOST_WORD_COLUMNS: usize = 16;
/// A word gets a column if its chi-squared statistic passes this.
const LEAST_CHI_SQUARED: f64 = 16.0;
/// A first number is a column if this share of the strings have one.
const LEAST_NUMBERED: f64 = 0.1;

/// The item for new rows, and its columns for the training table. `folds` are by view row.
pub fn fit(
    view: &TrainingView<'_>,
    feature: usize,
    folds: &[u8],
    workers: Workers,
) -> Result<(Derived, Vec<Chunk>)> {
    let empty = FreeText::Constant(String::new());
    let corpus = Corpus::new(view, view.table.free_text(feature).unwrap_or(&empty));
    let vocabulary = Arc::new(corpus.vocabulary(workers)?);
    let matrix = corpus.matrix(&vocabulary, workers)?;
    let (places, sample_folds) = (&corpus.places, &gather(folds, &corpus.places));
    let weights =
        &Vec::from_iter(gather(&view.sizes, places).iter().map(|s| s / view.typical_size));
    let centred = |response: &Response| {
        let own = |&at: &u32| response.amounts[at as usize] / view.sizes[at as usize];
        let values = Vec::from_iter(places.iter().map(own));
        let total: f64 = values.iter().zip(weights).map(|(value, weight)| value * weight).sum();
        let mean = total / weights.iter().sum::<f64>();
        Vec::from_iter(values.iter().map(|value| value - mean))
    };
    let targets = Vec::from_iter(view.responses.iter().map(centred));
    let fits = workers.map(targets.iter().zip(&view.responses), |(targets, response)| {
        let problem = Problem { targets, weights, folds: sample_folds, penalty: PENALTY };
        Ok(problem.solve(&matrix, workers)?.map(|lanes| (response.statistic, lanes)))
    })?;
    let fits: Vec<(Statistic, Vec<Lanes>)> = fits.into_iter().flatten().collect();

    let mut others = Vec::from_iter(matrix.telling_words(&targets, weights).map(TextColumn::Word));
    others.push(TextColumn::Length);
    others.extend(corpus.has_numbers().then_some(TextColumn::FirstNumber));
    let with_lanes = |lanes: &[usize]| {
        let scores = fits.iter().flat_map(|fit| lanes.iter().map(move |&lane| (fit, lane)));
        let of_token = |(token, idf): (usize, &f32)| {
            let idf = *idf;
            scores.clone().map(move |((_, all), lane)| idf * all[token][lane])
        };
        let named = scores.clone().map(|((statistic, _), _)| TextColumn::Score(*statistic));
        TextColumns {
            feature,
            columns: named.chain(others.iter().copied()).collect(),
            weights: vocabulary.idf.iter().enumerate().flat_map(of_token).collect(),
            vocabulary: Arc::clone(&vocabulary),
        }
    };
    let every_fold = Derived::Text(Arc::new(with_lanes(&Vec::from_iter(0..N_FOLDS))));
    let columns = view.out_of_fold_columns(&every_fold, fits.len(), folds, workers)?;
    let item = with_lanes(&[N_FOLDS]);
    // With no score, this drops the tokens that are not columns.
    let item = item.select(&Vec::from_iter(0..item.columns.len()));
    Ok((Derived::Text(Arc::new(item)), columns))
}

/// A sample of the training rows that have a string. Equal strings are read once.
struct Corpus<'a> {
    /// Among the view's rows.
    places: Vec<u32>,
    /// For each place, the number of its string.
    documents: Vec<u32>,
    /// The distinct strings, each with its rows. Copies of a row count once.
    texts: Vec<(Cow<'a, str>, u32)>,
}

impl<'a> Corpus<'a> {
    fn new(view: &TrainingView<'_>, strings: &'a FreeText) -> Self {
        let present = |at: usize| Some((at, strings.get(view.rows[at] as usize)?));
        let sample = Vec::from_iter(sample_indices(view.rows.len(), MOST_ROWS).filter_map(present));
        let n_bytes: usize = sample.iter().map(|(_, text)| text.len()).sum();
        let (mut places, mut documents, mut texts) = (Vec::new(), Vec::new(), Vec::new());
        let mut numbers = HashMap::new();
        for at in sample_indices(sample.len(), sample.len() * MOST_BYTES / n_bytes.max(MOST_BYTES))
        {
            let (place, text) = &sample[at];
            let number = *numbers.entry(text).or_insert_with(|| {
                texts.push((text.clone(), 0));
                texts.len() - 1
            });
            texts[number].1 += u32::from(view.is_original(*place));
            places.push(*place as u32);
            documents.push(number as u32);
        }
        Self { places, documents, texts }
    }

    fn n_rows(&self, has: impl Fn(&str) -> bool) -> u32 {
        self.texts.iter().filter(|(text, _)| has(text)).map(|&(_, n_rows)| n_rows).sum()
    }

    fn has_numbers(&self) -> bool {
        let [numbered, all] =
            [self.n_rows(|text| !first_number(text).is_nan()), self.n_rows(|_| true)];
        f64::from(numbered) > LEAST_NUMBERED * f64::from(all)
    }

    /// The commonest tokens among those that enough rows have.
    fn vocabulary(&self, workers: Workers) -> Result<Vocabulary> {
        /// How many rows have a token, and the last document that does.
        struct Tally {
            n_rows: u32,
            last: u32,
        }
        let task_len = self.texts.len().div_ceil(workers.count()).max(TASK_ROWS);
        let count = |(task, texts): (usize, &[(Cow<'_, str>, u32)])| {
            let (mut tallies, mut tokeniser) = (HashMap::<u64, Tally>::new(), Tokeniser::default());
            for (last, &(ref text, n_rows)) in ((task * task_len) as u32..).zip(texts) {
                let mut add = |token: Token<'_>| {
                    let tally = tallies.entry(token.key()).or_insert(Tally { n_rows, last });
                    tally.n_rows += if tally.last == last { 0 } else { n_rows };
                    tally.last = last;
                };
                tokeniser.read(text).for_each_word_and_pair(&mut add);
                tokeniser.for_each_gram(add);
                workers.check()?;
            }
            Ok(tallies)
        };
        let parts = workers.map(self.texts.chunks(task_len).enumerate(), count)?;
        let merged = parts.into_iter().reduce(|mut all, later| {
            for (key, Tally { n_rows, last }) in later {
                let tally = all.entry(key).or_insert(Tally { n_rows: 0, last });
                *tally = Tally { n_rows: tally.n_rows + n_rows, last };
            }
            all
        });
        let mut kept = Vec::from_iter(merged.into_iter().flatten());
        kept.retain(|(_, tally)| u64::from(tally.n_rows) >= FEWEST_ROWS);
        kept.sort_unstable_by_key(|(key, tally)| (Reverse(tally.n_rows), *key));
        kept.truncate(MOST_TOKENS);

        // Only the kept tokens are spelled out, each from the last document that has it.
        let mut spellers = Vec::from_iter(kept.iter().map(|(_, tally)| tally.last));
        spellers.sort_unstable();
        spellers.dedup();
        let mut unspelled: HashMap<u64, usize> = kept.iter().map(|kept| kept.0).zip(0..).collect();
        let (mut tokens, mut tokeniser) = (Vec::new(), Tokeniser::default());
        for (text, _) in spellers.iter().map(|&at| &self.texts[at as usize]) {
            let mut spell = |token: Token<'_>| {
                if let Some(rank) = unspelled.remove(&token.key()) {
                    tokens.push((matches!(token, Token::Gram(_)), rank, token.spelling()));
                }
            };
            tokeniser.read(text).for_each_word_and_pair(&mut spell);
            tokeniser.for_each_gram(spell);
        }
        tokens.sort_unstable_by_key(|&(is_gram, rank, _)| (is_gram, rank));
        let n_words = tokens.partition_point(|&(is_gram, ..)| !is_gram);
        let n_rows = f64::from(self.n_rows(|_| true));
        let idf = |rank: usize| ln((n_rows + 1.0) / (f64::from(kept[rank].1.n_rows) + 1.0));
        let idf = tokens.iter().map(|&(_, rank, _)| (1.0 + idf(rank)) as f32).collect();
        Ok(Vocabulary::new(tokens.into_iter().map(|token| token.2).collect(), n_words, idf))
    }

    fn matrix<'v>(&'v self, vocabulary: &'v Vocabulary, workers: Workers) -> Result<Matrix<'v>> {
        let parts = workers.map(self.texts.chunks(TASK_ROWS), |texts| {
            let (mut bag, mut tokens, mut blocks) = (Bag::default(), Vec::new(), Vec::new());
            for (text, _) in texts {
                vocabulary.fill(text, &mut bag);
                for block in bag.blocks() {
                    blocks
                        .push((tokens.len()..tokens.len() + block.len(), vocabulary.scale(block)));
                    tokens.extend(block.iter().map(|&token| token as u16));
                }
            }
            Ok(Part { tokens, blocks })
        })?;
        Ok(Matrix { vocabulary, documents: &self.documents, parts })
    }
}

/// The TF-IDF vectors of a corpus.
struct Matrix<'a> {
    vocabulary: &'a Vocabulary,
    documents: &'a [u32],
    /// Each has [`TASK_ROWS`] documents.
    parts: Vec<Part>,
}

struct Part {
    /// [`MOST_TOKENS`] fit 16 bits.
    tokens: Vec<u16>,
    /// For each row's words and then its n-grams, their place in `tokens` and their scale.
    blocks: Vec<(std::ops::Range<usize>, f32)>,
}

impl Design for Matrix<'_> {
    fn n_columns(&self) -> usize {
        self.vocabulary.idf.len()
    }

    fn n_entries(&self) -> usize {
        self.parts.iter().map(|part| part.tokens.len()).sum()
    }

    #[inline(always)]
    fn row_of(&self, example: usize) -> usize {
        self.documents[example] as usize
    }

    #[inline(always)]
    fn for_each_entry(&self, row: usize, mut visit: impl FnMut(usize, f32)) {
        let Part { tokens, blocks } = &self.parts[row / TASK_ROWS];
        for (block, scale) in &blocks[2 * (row % TASK_ROWS)..][..2] {
            for &token in &tokens[block.clone()] {
                visit(token.into(), scale * self.vocabulary.idf[usize::from(token)]);
            }
        }
    }
}

impl Matrix<'_> {
    /// The words and pairs whose presence explains most of some response's variance.
    fn telling_words(&self, targets: &[Vec<f64>], weights: &[f64]) -> impl Iterator<Item = u32> {
        let n_words = self.vocabulary.n_words;
        let sum_by_word = |amount: &dyn Fn(usize) -> f64| {
            let mut sums = vec![0.0; n_words];
            for (example, row) in self.documents.iter().map(|&row| row as usize).enumerate() {
                let (Part { tokens, blocks }, amount) =
                    (&self.parts[row / TASK_ROWS], amount(example));
                let words = &tokens[blocks[2 * (row % TASK_ROWS)].0.clone()];
                words.iter().for_each(|&word| sums[usize::from(word)] += amount);
            }
            sums
        };
        let (sizes, total) = (sum_by_word(&|row| weights[row]), weights.iter().sum::<f64>());
        let mut chi_squared = vec![0f64; n_words];
        for targets in targets {
            let squares: f64 = targets.iter().zip(weights).map(|(y, weight)| weight * y * y).sum();
            let variance = squares / weights.len() as f64;
            let sums = sum_by_word(&|row| weights[row] * targets[row]);
            for ((best, sum), size) in chi_squared.iter_mut().zip(sums).zip(&sizes) {
                // A word in nearly every row tells nothing, and would divide by zero.
                *best = best.max(sum * sum / (size * (1.0 - size / total)).max(1.0) / variance);
            }
        }
        let mut words = Vec::from_iter(0..n_words as u32);
        words.retain(|&word| chi_squared[word as usize] > LEAST_CHI_SQUARED);
        words.sort_by(|&a, &b| chi_squared[b as usize].total_cmp(&chi_squared[a as usize]));
        words.into_iter().take(MOST_WORD_COLUMNS)
    }
}
