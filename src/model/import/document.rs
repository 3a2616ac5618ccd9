//! XGBoost's two encodings of one document: JSON, and Universal Binary JSON (ubjson.org).
//!
//! JSON has no NaN or infinity, which XGBoost writes all the same. Here NaN becomes null, and
//! infinity a number that is infinite in 32 bits.

use serde_json::{Map, Value};

use super::Parsed;

const MAX_DEPTH: usize = 32;
const BEYOND_F32: f64 = 1e39;

pub fn parse(bytes: &[u8]) -> Parsed<Value> {
    match bytes {
        [b'{', b'i' | b'U' | b'I' | b'l' | b'L' | b'#' | b'$', ..] => {
            let mut reader = Reader(bytes);
            let value = reader.marked(0).filter(|_| reader.0.is_empty());
            value.ok_or_else(|| "its UBJSON is truncated or damaged".into())
        }
        _ if bytes.trim_ascii_start().starts_with(b"{") => {
            serde_json::from_slice(&standard_json(bytes))
                .map_err(|cause| format!("its JSON is truncated or damaged: {cause}"))
        }
        _ => Err("it is not a model in JSON or UBJSON. Load it in XGBoost, and write it with \
                  save_model('model.ubj')"
            .into()),
    }
}

fn standard_json(mut rest: &[u8]) -> Vec<u8> {
    let (mut json, mut in_string) = (Vec::with_capacity(rest.len()), false);
    while let Some(&first) = rest.first() {
        let (read, written): (usize, &[u8]) = match first {
            b'\\' if rest.len() > 1 => (2, &rest[..2]),
            b'N' if !in_string && rest.starts_with(b"NaN") => (3, b"null"),
            b'I' if !in_string && rest.starts_with(b"Infinity") => (8, b"1e39"),
            _ => (1, &rest[..1]),
        };
        in_string ^= first == b'"';
        json.extend_from_slice(written);
        rest = &rest[read..];
    }
    json
}

/// Every value takes at least one byte of the input, so no count in it is believed.
struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    fn skip(&mut self, marker: u8) -> bool {
        self.0.strip_prefix(&[marker]).map(|rest| self.0 = rest).is_some()
    }

    fn marked(&mut self, depth: usize) -> Option<Value> {
        let [marker] = self.take()?;
        match marker {
            b'Z' => Some(Value::Null),
            b'T' | b'F' => Some((marker == b'T').into()),
            _ => self.value(marker, depth),
        }
    }

    fn value(&mut self, marker: u8, depth: usize) -> Option<Value> {
        let real = |real: f64| Value::from(real.clamp(-BEYOND_F32, BEYOND_F32));
        Some(match marker {
            b'd' => real(f32::from_be_bytes(self.take()?).into()),
            b'D' => real(f64::from_be_bytes(self.take()?)),
            b'S' => self.text()?.into(),
            b'[' if depth < MAX_DEPTH => {
                let mut items = Vec::new();
                self.container(b']', depth, |_, item| items.push(item))?;
                items.into()
            }
            b'{' if depth < MAX_DEPTH => {
                let mut fields = Map::new();
                self.container(b'}', depth, |key, item| _ = fields.insert(key, item))?;
                fields.into()
            }
            _ => self.integer(marker)?.into(),
        })
    }

    fn integer(&mut self, marker: u8) -> Option<i64> {
        Some(match marker {
            b'i' => i8::from_be_bytes(self.take()?).into(),
            b'U' | b'C' => u8::from_be_bytes(self.take()?).into(),
            b'I' => i16::from_be_bytes(self.take()?).into(),
            b'l' => i32::from_be_bytes(self.take()?).into(),
            b'L' => i64::from_be_bytes(self.take()?),
            _ => return None,
        })
    }

    fn length(&mut self) -> Option<usize> {
        let [marker] = self.take()?;
        self.integer(marker)?.try_into().ok()
    }

    fn text(&mut self) -> Option<String> {
        let length = self.length()?;
        str::from_utf8(self.0.split_off(..length)?).ok().map(str::to_owned)
    }

    fn container(
        &mut self,
        end: u8,
        depth: usize,
        mut keep: impl FnMut(String, Value),
    ) -> Option<()> {
        let marker = if self.skip(b'$') { Some(self.take::<1>()?[0]) } else { None };
        let count = if self.skip(b'#') { Some(self.length()?) } else { None };
        for _ in 0..count.unwrap_or(usize::MAX) {
            if count.is_none() && self.skip(end) {
                break;
            }
            let key = if end == b'}' { self.text()? } else { String::new() };
            let item = match marker {
                Some(marker) => self.value(marker, depth + 1),
                None => self.marked(depth + 1),
            };
            keep(key, item?);
        }
        Some(())
    }
}
