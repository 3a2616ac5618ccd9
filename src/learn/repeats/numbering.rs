//! Gives equal things equal numbers.

use hashbrown::HashMap;

use crate::data::Table;
use crate::error::Result;
use crate::runtime::Workers;
use crate::runtime::random::Key;

/// Items numbered by their keys, in order of first appearance.
#[derive(Clone)]
pub struct Numbering {
    pub numbers: Vec<u32>,
    /// The first item of each number.
    pub firsts: Vec<u32>,
}

impl Numbering {
    pub fn of(keys: impl IntoIterator<Item = u64>) -> Self {
        let keys = keys.into_iter();
        let (mut known, mut firsts) = (HashMap::with_capacity(keys.size_hint().0), Vec::new());
        let number = |(key, item): (u64, u32)| {
            *known.entry(key).or_insert_with(|| {
                firsts.push(item);
                firsts.len() as u32 - 1
            })
        };
        Self { numbers: keys.zip(0..).map(number).collect(), firsts }
    }

    /// The same items, told apart by another key as well.
    pub fn with<T: Copy + Into<u64>>(&self, keys: &[T]) -> Self {
        let both = |(&number, &key): (&u32, &T)| Key::new(number.into()).bits(key.into());
        Self::of(self.numbers.iter().zip(keys).map(both))
    }

    pub fn len(&self) -> usize {
        self.firsts.len()
    }

    /// For each item, the first that has its number.
    pub fn firsts_of_items(&self) -> impl Iterator<Item = u32> {
        self.numbers.iter().map(|&number| self.firsts[number as usize])
    }

    /// For each number, the sum over its items.
    pub fn totals(&self, amount: impl Fn(usize) -> f64) -> Vec<f64> {
        let mut totals = vec![0.0; self.len()];
        for (item, &number) in self.numbers.iter().enumerate() {
            totals[number as usize] += amount(item);
        }
        totals
    }
}

/// The same for both zeros, and for every NaN.
pub fn bits_of(value: f64) -> u64 {
    if value.is_nan() { f64::NAN.to_bits() } else { (value + 0.0).to_bits() }
}

/// A hash of each row's values in some features. Absent entries take no time.
pub fn hash_rows(table: &Table, features: &[usize], workers: Workers) -> Result<Vec<u64>> {
    let term = |key: Key, value: f64| if value == 0.0 { 0 } else { key.bits(bits_of(value)) };
    let add = |hash: &mut u64, term: u64| *hash = hash.wrapping_add(term);
    let mut of_empty_row = 0;
    let (mut hashes, mut dense) = (vec![0; table.n_rows()], Vec::new());
    for &feature in features {
        let key = Key::new(feature as u64);
        match table.stored(feature) {
            Some(stored) => {
                let absent = term(key, stored.absent);
                add(&mut of_empty_row, absent);
                for (row, value) in stored.iter() {
                    add(&mut hashes[row], term(key, value).wrapping_sub(absent));
                }
            }
            None => dense.push((feature, key)),
        }
    }
    workers.change_spans(&mut hashes, |rows, hashes| {
        hashes.iter_mut().for_each(|hash| add(hash, of_empty_row));
        let mut values = vec![0.0; rows.len()];
        for &(feature, key) in &dense {
            table.read_identity(feature, rows.start, &mut values);
            hashes.iter_mut().zip(&values).for_each(|(hash, &value)| add(hash, term(key, value)));
        }
    });
    workers.check().map(|()| hashes)
}
