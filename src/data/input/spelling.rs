//! Finds the level that an unknown label is another spelling of.

use caseless::Caseless;
use hashbrown::HashMap;
use unicode_normalization::UnicodeNormalization;

/// Levels by their folded labels. `None` marks a folded label that several levels share.
pub struct Spellings(HashMap<String, Option<u32>>);

impl Spellings {
    pub fn new(levels: &[String]) -> Self {
        let mut by_folded = HashMap::with_capacity(levels.len());
        for (code, level) in (0..).zip(levels) {
            let mut folded = String::new();
            fold(level, &mut folded);
            by_folded.entry(folded).and_modify(|shared| *shared = None).or_insert(Some(code));
        }
        Self(by_folded)
    }

    /// The only level that differs from `label` by no more than case, outer spaces and Unicode
    /// form. `scratch` saves an allocation for each label.
    pub fn find(&self, label: &str, scratch: &mut String) -> Option<u32> {
        fold(label, scratch);
        *self.0.get(scratch.as_str())?
    }
}

/// Unicode's compatibility caseless form (definition D146), of the label without outer spaces.
pub(in crate::data) fn fold(label: &str, folded: &mut String) {
    let label = label.trim();
    folded.clear();
    if label.is_ascii() {
        folded.push_str(label);
        folded.make_ascii_lowercase();
    } else {
        folded.extend(label.nfd().default_case_fold().nfkd().default_case_fold().nfkd());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_finds_the_only_level_that_folds_as_it_does() {
        let spellings = Spellings::new(&[" Caf\u{e9}", "Straße", "no", "NO"].map(String::from));
        let find = |label| spellings.find(label, &mut String::new());
        assert_eq!(find("CAFE\u{301}\u{a0}"), Some(0));
        assert_eq!(find("strasse"), Some(1));
        assert_eq!([find("cafe"), find("No")], [None; 2]);
    }
}
