//! Writes Universal Binary JSON as XGBoost reads it: with 64-bit lengths and 32-bit reals.

use serde_json::Value;

pub fn write(value: &Value, out: &mut Vec<u8>) {
    match value {
        Value::Null => out.push(b'Z'),
        Value::Bool(flag) => out.push(if *flag { b'T' } else { b'F' }),
        Value::Number(number) => match number.as_i64() {
            Some(small @ -128..128) => out.extend([b'i', small as u8]),
            Some(integer) => marked(b'L', &integer.to_be_bytes(), out),
            None => marked(b'd', &(number.as_f64().unwrap_or(f64::NAN) as f32).to_be_bytes(), out),
        },
        Value::String(text) => {
            out.push(b'S');
            counted(text, out);
        }
        Value::Array(items) => {
            out.extend(b"[#");
            marked(b'L', &(items.len() as u64).to_be_bytes(), out);
            items.iter().for_each(|item| write(item, out));
        }
        Value::Object(fields) => {
            out.push(b'{');
            for (key, item) in fields {
                counted(key, out);
                write(item, out);
            }
            out.push(b'}');
        }
    }
}

fn marked(marker: u8, bytes: &[u8], out: &mut Vec<u8>) {
    out.push(marker);
    out.extend(bytes);
}

fn counted(text: &str, out: &mut Vec<u8>) {
    marked(b'L', &(text.len() as u64).to_be_bytes(), out);
    out.extend(text.as_bytes());
}
