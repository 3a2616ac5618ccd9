//! A run of numbers in someone else's memory, of any type, stride, alignment and byte order.

use std::ops::Deref;
use std::sync::Arc;

use bytemuck::Pod;

use crate::data::spans;
use crate::kernels::vectorised;

/// Memory that stays alive for as long as it is held.
pub type Bytes = Arc<dyn Deref<Target = [u8]> + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    /// One bit. Positions and strides count bits rather than bytes.
    Bit,
    /// One byte, true unless it is zero.
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    F32,
    F64,
}

impl Element {
    /// In the unit that positions count.
    pub(in crate::data) fn size(self) -> usize {
        match self {
            Self::Bit | Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }
}

/// A bit for each row, set where the row has a value.
#[derive(Clone)]
pub struct Validity {
    pub bits: Bytes,
    pub first_bit: usize,
}

#[derive(Clone)]
pub struct Chunk {
    pub bytes: Bytes,
    pub element: Element,
    /// Whether the byte order is the reverse of this machine's.
    pub swapped: bool,
    /// The position of the first row in `bytes`.
    pub start: usize,
    pub stride: isize,
    pub n_rows: usize,
    pub validity: Option<Validity>,
}

/// Columns of one type, evenly spaced in memory.
pub struct Matrix {
    pub first_column: Chunk,
    pub n_columns: usize,
    pub column_stride: isize,
}

impl Matrix {
    pub fn columns(&self) -> impl Iterator<Item = Chunk> {
        (0..self.n_columns)
            .map(|column| Chunk { start: self.start_of(column), ..self.first_column.clone() })
    }

    pub(in crate::data) fn read(&self, column: usize, first_row: usize, out: &mut [f64]) {
        debug_assert!(column < self.n_columns && first_row + out.len() <= self.first_column.n_rows);
        if !out.is_empty() {
            self.first_column.read_from(self.start_of(column), first_row, out);
        }
    }

    /// Fills `out` with one row's values in some columns.
    pub(in crate::data) fn read_row(&self, row: usize, columns: &[u32], out: &mut [f64]) {
        let chunk = &self.first_column;
        debug_assert!(row < chunk.n_rows && chunk.validity.is_none());
        let (first, stride) =
            (chunk.start.wrapping_add_signed(row as isize * chunk.stride), self.column_stride);
        let position = move |&column: &u32| first.wrapping_add_signed(column as isize * stride);
        chunk.read_at(columns.iter().map(position), None, out);
    }

    fn start_of(&self, column: usize) -> usize {
        self.first_column.start.wrapping_add_signed(column as isize * self.column_stride)
    }
}

/// What a chunk can be read as.
pub(in crate::data) trait Value: Copy {
    const MISSING: Self;
    fn from_signed(value: i64) -> Self;
    fn from_unsigned(value: u64) -> Self;
    fn from_float(value: f64) -> Self;
}

impl Value for f64 {
    const MISSING: Self = f64::NAN;

    #[inline(always)]
    fn from_signed(value: i64) -> Self {
        value as f64
    }

    #[inline(always)]
    fn from_unsigned(value: u64) -> Self {
        value as f64
    }

    #[inline(always)]
    fn from_float(value: f64) -> Self {
        value
    }
}

/// A value read exactly: labels and nanoseconds need more bits than an `f64` has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::data) enum Whole {
    Integer(i64),
    Missing,
    /// A fraction, or beyond the range of `i64`.
    Other,
}

impl Value for Whole {
    const MISSING: Self = Self::Missing;

    #[inline(always)]
    fn from_signed(value: i64) -> Self {
        Self::Integer(value)
    }

    #[inline(always)]
    fn from_unsigned(value: u64) -> Self {
        i64::try_from(value).map_or(Self::Other, Self::Integer)
    }

    #[inline(always)]
    fn from_float(value: f64) -> Self {
        if value.is_nan() {
            Self::Missing
        } else if value as i64 as f64 == value && value < i64::MAX as f64 {
            Self::Integer(value as i64)
        } else {
            Self::Other
        }
    }
}

impl Validity {
    /// Sets to `missing` each item of `out` whose row, counted from `first_row`, has no value.
    pub(in crate::data) fn mask<T: Copy>(&self, first_row: usize, out: &mut [T], missing: T) {
        let bits: &[u8] = &self.bits;
        let first = self.first_bit + first_row;
        let end = first + out.len();
        for (index, byte) in bits[..end.div_ceil(8)].iter().enumerate().skip(first / 8) {
            let mut absent = !byte;
            while absent != 0 {
                let position = index * 8 + absent.trailing_zeros() as usize;
                if (first..end).contains(&position) {
                    out[position - first] = missing;
                }
                absent &= absent - 1;
            }
        }
    }
}

impl Chunk {
    pub fn owning(values: Vec<f64>) -> Self {
        Self::sharing(Arc::new(values), Element::F64)
    }

    /// Shares the values.
    pub fn of_f32(values: Arc<Vec<f32>>) -> Self {
        Self::sharing(values, Element::F32)
    }

    fn sharing<T: Pod + Send + Sync>(values: Arc<Vec<T>>, element: Element) -> Self {
        struct Shared<T>(Arc<Vec<T>>);
        impl<T: Pod> Deref for Shared<T> {
            type Target = [u8];
            fn deref(&self) -> &[u8] {
                bytemuck::cast_slice(&self.0)
            }
        }
        Self {
            n_rows: values.len(),
            bytes: Arc::new(Shared(values)),
            element,
            swapped: false,
            start: 0,
            stride: size_of::<T>() as isize,
            validity: None,
        }
    }

    pub fn read_floats(&self, first_row: usize, out: &mut [f64]) {
        self.read(first_row, out);
    }

    pub(in crate::data) fn read<V: Value>(&self, first_row: usize, out: &mut [V]) {
        self.read_from(self.start, first_row, out);
    }

    /// Reads as if the chunk began at `start`.
    fn read_from<V: Value>(&self, start: usize, first_row: usize, out: &mut [V]) {
        let first = start.wrapping_add_signed(first_row as isize * self.stride);
        let stride = self.stride;
        let positions =
            (0..out.len()).map(move |row| first.wrapping_add_signed(row as isize * stride));
        // Choosing the instruction set costs more than converting a few values.
        let is_run = out.len() >= 8 && stride == self.element.size() as isize && !self.swapped;
        self.read_at(positions, is_run.then_some(first), out);
        if let Some(validity) = &self.validity {
            validity.mask(first_row, out, V::MISSING);
        }
    }

    /// Reads the values at some positions. If those are contiguous, `run` may give the first, so
    /// that they are converted as a slice.
    #[inline(always)]
    fn read_at<V: Value>(
        &self,
        at: impl Iterator<Item = usize>,
        run: Option<usize>,
        out: &mut [V],
    ) {
        match self.element {
            Element::Bit => {
                let bits: &[u8] = &self.bytes;
                for (slot, position) in out.iter_mut().zip(at) {
                    *slot = V::from_signed((bits[position / 8] >> (position % 8) & 1).into());
                }
            }
            Element::Bool => self.convert(at, run, out, |x: u8| V::from_signed((x != 0).into())),
            Element::I8 => self.convert(at, run, out, |x: i8| V::from_signed(x.into())),
            Element::I16 => self.convert(at, run, out, |x: i16| V::from_signed(x.into())),
            Element::I32 => self.convert(at, run, out, |x: i32| V::from_signed(x.into())),
            Element::I64 => self.convert(at, run, out, V::from_signed),
            Element::U8 => self.convert(at, run, out, |x: u8| V::from_signed(x.into())),
            Element::U16 => self.convert(at, run, out, |x: u16| V::from_signed(x.into())),
            Element::U32 => self.convert(at, run, out, |x: u32| V::from_signed(x.into())),
            Element::U64 => self.convert(at, run, out, V::from_unsigned),
            Element::F16 => self.convert(at, run, out, |x: u16| V::from_float(widen_half(x))),
            Element::F32 => self.convert(at, run, out, |x: f32| V::from_float(x.into())),
            Element::F64 => self.convert(at, run, out, V::from_float),
        }
    }

    /// Calls `visit` with the first row and the exact values of each tile of `rows`.
    pub(in crate::data) fn visit_whole(
        &self,
        rows: std::ops::Range<usize>,
        mut visit: impl FnMut(usize, &[Whole]),
    ) {
        const TILE: usize = 256;
        let mut tile = [Whole::Missing; TILE];
        for rows in spans(rows, TILE) {
            let tile = &mut tile[..rows.len()];
            self.read(rows.start, tile);
            visit(rows.start, tile);
        }
    }

    fn convert<T: Pod, V>(
        &self,
        positions: impl Iterator<Item = usize>,
        run: Option<usize>,
        out: &mut [V],
        value_of: impl Fn(T) -> V,
    ) {
        let (bytes, swapped): (&[u8], _) = (&self.bytes, self.swapped);
        let size = size_of::<T>();
        if let Some(first) = run
            && let Ok(items) =
                bytemuck::try_cast_slice::<u8, T>(&bytes[first..][..out.len() * size])
        {
            return vectorised!(convert_all(items, out, value_of));
        }
        for (slot, position) in out.iter_mut().zip(positions) {
            let mut item: T = bytemuck::pod_read_unaligned(&bytes[position..position + size]);
            if swapped {
                bytemuck::bytes_of_mut(&mut item).reverse();
            }
            *slot = value_of(item);
        }
    }
}

#[inline(always)]
fn convert_all<T: Copy, V>(items: &[T], out: &mut [V], value_of: impl Fn(T) -> V) {
    for (slot, &item) in out.iter_mut().zip(items) {
        *slot = value_of(item);
    }
}

/// The value of an IEEE half-precision float.
#[inline(always)]
fn widen_half(bits: u16) -> f64 {
    let (exponent, fraction) = (bits >> 10 & 0x1f, bits & 0x3ff);
    let in_smallest_steps = match exponent {
        0 => f64::from(fraction),
        0x1f if fraction == 0 => f64::INFINITY,
        0x1f => f64::NAN,
        _ => (u64::from(fraction | 0x400) << (exponent - 1)) as f64,
    };
    let magnitude = in_smallest_steps / f64::from(1 << 24);
    if bits >> 15 == 1 { -magnitude } else { magnitude }
}
