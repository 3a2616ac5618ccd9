//! The tokens that a model knows, and a string's TF-IDF vector over them.

use std::sync::OnceLock;

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use super::tokens::{Token, Tokeniser};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Vocabulary {
    /// Words and pairs of words, then n-grams.
    pub spellings: Vec<String>,
    pub n_words: usize,
    /// Each token's inverse document frequency.
    pub idf: Vec<f32>,
    #[serde(skip)]
    numbers: OnceLock<HashMap<u64, u32>>,
}

impl PartialEq for Vocabulary {
    fn eq(&self, other: &Self) -> bool {
        (&self.spellings, self.n_words, &self.idf) == (&other.spellings, other.n_words, &other.idf)
    }
}

/// The known tokens of one string, once each. Words and n-grams are two blocks, and each block's
/// TF-IDF vector has length 1.
#[derive(Default)]
pub struct Bag {
    tokeniser: Tokeniser,
    /// In order of appearance, and the words first.
    pub tokens: Vec<u32>,
    pub n_words: usize,
    /// A bit for each token of the vocabulary.
    is_present: Vec<u64>,
}

impl Bag {
    pub fn has(&self, token: u32) -> bool {
        self.is_present[token as usize / 64] >> (token % 64) & 1 == 1
    }

    pub fn blocks(&self) -> [&[u32]; 2] {
        self.tokens.split_at(self.n_words).into()
    }
}

impl Vocabulary {
    pub fn new(spellings: Vec<String>, n_words: usize, idf: Vec<f32>) -> Self {
        Self { spellings, n_words, idf, numbers: OnceLock::new() }
    }

    pub fn fill(&self, text: &str, bag: &mut Bag) {
        let numbers = self.numbers.get_or_init(|| {
            let key = |(at, spelling): (u32, &String)| {
                (Token::parse(spelling, at as usize >= self.n_words).key(), at)
            };
            (0..).zip(&self.spellings).map(key).collect()
        });
        let Bag { tokeniser, tokens, n_words, is_present } = bag;
        tokens.drain(..).for_each(|token| is_present[token as usize / 64] = 0);
        is_present.resize(self.spellings.len().div_ceil(64), 0);
        tokeniser.read(text).for_each_word_and_pair(
            #[inline(always)]
            |token| add(numbers, token, tokens, is_present),
        );
        *n_words = tokens.len();
        if self.n_words < self.spellings.len() {
            tokeniser.for_each_gram(
                #[inline(always)]
                |token| add(numbers, token, tokens, is_present),
            );
        }
    }

    /// What a block's IDF values are multiplied by, to have length 1.
    pub fn scale(&self, block: &[u32]) -> f32 {
        let squares = block.iter().map(|&at| self.idf[at as usize] * self.idf[at as usize]);
        let length = squares.sum::<f32>().sqrt();
        if length > 0.0 { 1.0 / length } else { 0.0 }
    }
}

#[inline(always)]
fn add(numbers: &HashMap<u64, u32>, token: Token<'_>, tokens: &mut Vec<u32>, seen: &mut [u64]) {
    let Some(&number) = numbers.get(&token.key()) else { return };
    let (bits, bit) = (&mut seen[number as usize / 64], 1 << (number % 64));
    if *bits & bit == 0 {
        *bits |= bit;
        tokens.push(number);
    }
}
