//! An input is two strings. The first one's tokens make a vocabulary, and both are read with it.

#![no_main]

use std::collections::BTreeSet;

use hornbeam::data::text::{Bag, Tokeniser, Vocabulary, first_number};
use hornbeam_fuzz::pieces;
use libfuzzer_sys::fuzz_target;

fuzz_target!(|input: &[u8]| {
    let texts = Vec::from_iter(pieces(input).into_iter().take(2).map(String::from_utf8_lossy));
    let [words, grams] = spellings(&texts[0]);
    let known = Vec::from_iter(words.iter().chain(&grams).cloned());
    let vocabulary = Vocabulary::new(known.clone(), words.len(), vec![1.0; known.len()]);
    let mut bag = Bag::default();
    for text in &texts {
        assert_eq!(first_number(text).is_nan(), !text.contains(|c: char| c.is_ascii_digit()));
        // A model file keeps spellings, and prediction matches hashes. They must find the same.
        vocabulary.fill(text, &mut bag);
        for ((found, own), known_here) in
            bag.blocks().iter().zip(spellings(text)).zip([&words, &grams])
        {
            let found = BTreeSet::from_iter(found.iter().map(|&at| &known[at as usize]));
            assert_eq!(found, own.intersection(known_here).collect());
        }
    }
});

/// Those of the words and pairs, and those of the n-grams.
fn spellings(text: &str) -> [BTreeSet<String>; 2] {
    let (mut tokeniser, mut words, mut grams) =
        (Tokeniser::default(), BTreeSet::new(), BTreeSet::new());
    tokeniser.read(text).for_each_word_and_pair(|token| words.extend([token.spelling()]));
    tokeniser.for_each_gram(|token| grams.extend([token.spelling()]));
    [words, grams]
}
