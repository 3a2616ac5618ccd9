//! Floats stored by byte: every first byte, then every second, and so on. Exponents and unused
//! digits then lie together, and compress to almost nothing.

use bytemuck::Pod;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Default)]
pub struct Floats<T = f64>(pub Vec<T>);

/// Where each byte of a `T` lies in memory, the least significant first.
fn places<T>() -> impl Iterator<Item = usize> {
    let size = size_of::<T>();
    (0..size).map(move |place| if cfg!(target_endian = "big") { size - 1 - place } else { place })
}

impl<T: Pod> Serialize for Floats<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut planes = Vec::with_capacity(size_of_val(&self.0[..]));
        for place in places::<T>() {
            planes.extend(self.0.iter().map(|value| bytemuck::bytes_of(value)[place]));
        }
        serializer.serialize_bytes(&planes)
    }
}

impl<'de, T: Pod> Deserialize<'de> for Floats<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let planes = <&[u8]>::deserialize(deserializer)?;
        let len = planes.len() / size_of::<T>();
        if planes.len() != size_of::<T>() * len {
            return Err(D::Error::custom("a column of floats is cut short"));
        }
        let value = |index| {
            let mut value = T::zeroed();
            for (plane, place) in places::<T>().enumerate() {
                bytemuck::bytes_of_mut(&mut value)[place] = planes[plane * len + index];
            }
            value
        };
        Ok(Self((0..len).map(value).collect()))
    }
}
