//! Cuts a string into words, pairs of neighbouring words, and character n-grams.
//!
//! Case, Unicode form and runs of white space make no difference. Words are those of Unicode's
//! segmentation (UAX 29), in which a script without spaces has a word for each character. Pairs and
//! n-grams then stand in for its real words.

use unicode_segmentation::UnicodeSegmentation;

use crate::data::input::spelling::fold;
use crate::runtime::random::Key;

/// N-grams help with misspellings and codes in short strings. A long text is told by its words, so
/// only this many of its characters give n-grams.
const CHARACTERS_FOR_GRAMS: usize = 256;

#[derive(Clone, Copy)]
pub enum Token<'a> {
    Word(&'a str),
    Pair(&'a str, &'a str),
    /// Three or four characters. In one of three, the first is NUL.
    Gram([char; 4]),
}

impl<'a> Token<'a> {
    /// The reverse of [`Self::spelling`].
    pub fn parse(spelling: &'a str, is_gram: bool) -> Self {
        if is_gram {
            let shifted = |[_, b, c, d]: [char; 4], next| [b, c, d, next];
            return Self::Gram(spelling.chars().fold(['\0'; 4], shifted));
        }
        spelling.split_once(' ').map_or(Self::Word(spelling), |(a, b)| Self::Pair(a, b))
    }

    pub fn spelling(self) -> String {
        match self {
            Self::Word(word) => word.into(),
            Self::Pair(a, b) => format!("{a} {b}"),
            Self::Gram(characters) => characters.iter().skip_while(|&&c| c == '\0').collect(),
        }
    }

    /// A hash that is the same on every machine. At 64 bits, tokens are taken not to collide.
    #[inline(always)]
    pub fn key(self) -> u64 {
        match self {
            Self::Word(word) => hash_text(word),
            Self::Pair(a, b) => Key::new(hash_text(a)).bits(hash_text(b)),
            Self::Gram(characters) => {
                let [a, b, c, d] = characters.map(u64::from);
                // Three characters fit 63 bits.
                (a + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ (b << 42 | c << 21 | d)
            }
        }
    }
}

pub fn hash_text(text: &str) -> u64 {
    let word = |bytes: &[u8]| bytes.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
    text.as_bytes().chunks(8).map(word).fold(Key::new(text.len() as u64), Key::child).bits(0)
}

/// One string in folded form. It keeps its buffer for the next.
#[derive(Default)]
pub struct Tokeniser {
    folded: String,
}

impl Tokeniser {
    pub fn read(&mut self, text: &str) -> &Self {
        fold(text, &mut self.folded);
        self
    }

    /// Symbols and punctuation marks are words too.
    pub fn words(&self) -> impl Iterator<Item = &str> {
        // Most words are plain ASCII, which segmentation never divides, so they skip it.
        self.folded.split_whitespace().flat_map(|run| {
            let is_plain = run.bytes().all(|byte| byte.is_ascii_alphanumeric());
            let segments = (!is_plain).then(|| run.split_word_bounds());
            is_plain.then_some(run).into_iter().chain(segments.into_iter().flatten())
        })
    }

    #[inline(always)]
    pub fn for_each_word_and_pair<'a>(&'a self, mut visit: impl FnMut(Token<'a>)) {
        let mut last = None;
        self.words().for_each(|word| {
            visit(Token::Word(word));
            if let Some(last) = last.replace(word) {
                visit(Token::Pair(last, word));
            }
        });
    }

    /// The string counts as having a space at each end.
    #[inline(always)]
    pub fn for_each_gram(&self, mut visit: impl FnMut(Token<'static>)) {
        let mut window = ['\0', '\0', '\0', ' '];
        for next in self.folded.chars().chain([' ']).take(CHARACTERS_FOR_GRAMS) {
            let next = if next.is_whitespace() || next == '\0' { ' ' } else { next };
            let [_, a, b, c] = window;
            if next == ' ' && c == ' ' {
                continue;
            }
            window = [a, b, c, next];
            if b != '\0' {
                visit(Token::Gram(['\0', b, c, next]));
            }
            if a != '\0' {
                visit(Token::Gram(window));
            }
        }
    }
}

/// The first decimal number, or NaN. A comma before exactly three digits separates thousands, and
/// any other is a decimal mark. A minus sign counts unless it joins two words, as in "B-52".
pub fn first_number(text: &str) -> f64 {
    let bytes = text.as_bytes();
    let Some(first) = bytes.iter().position(u8::is_ascii_digit) else { return f64::NAN };
    // A point may open the number, as in ".5", unless it ends a word or an ellipsis.
    let start = match text[..first].strip_suffix('.') {
        Some(rest) if !rest.ends_with(|c: char| c.is_alphanumeric() || c == '.') => rest.len(),
        _ => first,
    };
    let digits = |from: usize| bytes[from..].iter().take_while(|b| b.is_ascii_digit()).count();
    let mut end = start + digits(start);
    while bytes.get(end) == Some(&b',') && digits(end + 1) == 3 {
        end += 4;
    }
    let mut number = text[start..end].replace(',', "");
    if matches!(bytes.get(end), Some(b'.' | b',')) {
        number.extend([".", &text[end + 1..][..digits(end + 1)]]);
    }
    let before_sign = text[..start].strip_suffix(['-', '−']);
    let is_negative = before_sign.is_some_and(|rest| !rest.ends_with(char::is_alphanumeric));
    number.parse().map_or(f64::NAN, |size: f64| if is_negative { 0.0 - size } else { size })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tokens(text: &str) -> [Vec<String>; 2] {
        let (mut tokeniser, [mut words, mut grams]) = (Tokeniser::default(), [vec![], vec![]]);
        let spelled = |token: Token<'_>, is_gram| {
            assert_eq!(Token::parse(&token.spelling(), is_gram).key(), token.key());
            token.spelling()
        };
        tokeniser.read(text).for_each_word_and_pair(|token| words.push(spelled(token, false)));
        tokeniser.for_each_gram(|token| grams.push(spelled(token, true)));
        [words, grams]
    }

    #[test]
    fn tokens_by_hand() {
        let [words, grams] = tokens(" No\t\n Ｇo!");
        assert_eq!(words, ["no", "go", "no go", "!", "go !"]);
        assert_eq!(grams[..5], [" no", "no ", " no ", "o g", "no g"]);
        assert_eq!(tokens("好吃")[0], ["好", "吃", "好 吃"]);
        assert_eq!(tokens(" "), [[""; 0]; 2]);
    }

    #[test]
    fn first_numbers_by_hand() {
        let texts = ["23.4 kmpl", "$1,248.50", "2,5 kg", "B-52", "at -3 C", "7.", "190Nm@ 2000rpm"];
        assert_eq!(texts.map(first_number), [23.4, 1248.5, 2.5, 52.0, -3.0, 7.0, 190.0]);
        let texts = [".5 kg", "$.99", "by -.25", "No.5", "well...3 days"];
        assert_eq!(texts.map(first_number), [0.5, 0.99, -0.25, 5.0, 3.0]);
        assert!(first_number("none").is_nan());
    }
}
