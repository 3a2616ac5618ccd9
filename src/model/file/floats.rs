//! Floats stored by byte: every first byte, then every second, and so on. Exponents and unused
//! digits then lie together, and compress to almost nothing.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Default)]
pub struct Floats(pub Vec<f64>);

impl Serialize for Floats {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut planes = Vec::with_capacity(8 * self.0.len());
        for place in 0..8 {
            planes.extend(self.0.iter().map(|value| value.to_le_bytes()[place]));
        }
        serializer.serialize_bytes(&planes)
    }
}

impl<'de> Deserialize<'de> for Floats {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let planes = <&[u8]>::deserialize(deserializer)?;
        let len = planes.len() / 8;
        if planes.len() != 8 * len {
            return Err(D::Error::custom("a column of floats is cut short"));
        }
        let value =
            |index| f64::from_le_bytes(std::array::from_fn(|place| planes[place * len + index]));
        Ok(Self((0..len).map(value).collect()))
    }
}
