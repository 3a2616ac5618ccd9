//! The integer types of a category's labels. XGBoost stores one with them, and takes no other.

use std::collections::BTreeMap;

/// NumPy's name for the type of each feature's labels, by the feature's name. Absent means int64.
pub type LabelTypes = BTreeMap<String, String>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct LabelType {
    pub name: &'static str,
    /// XGBoost's number for it.
    pub tag: u8,
    bits: u32,
    is_signed: bool,
}

impl LabelType {
    pub const INT64: Self = Self::new("int64", 15, 64, true);
    const ALL: [Self; 8] = [
        Self::new("int8", 9, 8, true),
        Self::new("uint8", 10, 8, false),
        Self::new("int16", 11, 16, true),
        Self::new("uint16", 12, 16, false),
        Self::new("int32", 13, 32, true),
        Self::new("uint32", 14, 32, false),
        Self::INT64,
        Self::new("uint64", 16, 64, false),
    ];

    const fn new(name: &'static str, tag: u8, bits: u32, is_signed: bool) -> Self {
        Self { name, tag, bits, is_signed }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|each| each.name == name)
    }

    pub fn tagged(tag: u8) -> Option<Self> {
        Self::ALL.into_iter().find(|each| each.tag == tag)
    }

    /// The label that has the low bits of `stored`, unless it is beyond 64 signed bits.
    pub fn read(self, stored: i64) -> Option<i64> {
        let spare = 64 - self.bits;
        let high = stored << spare;
        if self.is_signed { Some(high >> spare) } else { (high as u64 >> spare).try_into().ok() }
    }
}
