//! Turns row weights into integers, and chooses the rows that sketches keep.

use serde::{Deserialize, Serialize};

use crate::data::binning::sketch_pass::each;
use crate::error::Result;
use crate::kernels::vectorised;
use crate::runtime::Peers;
use crate::runtime::random::Key;

/// The most rows that are kept whole, and the bound on a larger table's expected sample.
pub const SAMPLE_ROWS: u64 = 1 << 17;
/// Bins do not depend on the model's seed.
const SEED: u64 = u64::from_be_bytes(*b"quantile");
/// The largest weight becomes at least 2⁴⁰ units, unless the total would then pass 2⁶⁰.
const WEIGHT_BITS: u32 = 40;
const TOTAL_BITS: u32 = 60;
/// Weights over about 2¹⁰ times the median are left out of the mean weight of a row.
const OUTLIER_OCTAVES: usize = 10;

/// Calls its argument on all of this process's weights, a few at a time.
pub type WeightPass<'a> = &'a dyn Fn(&mut dyn FnMut(&[f64])) -> Result<()>;

/// What all parts of a table must agree on before they are sketched. It comes from a maximum and
/// from integer sums, so not from the order of the rows.
#[derive(Clone, Debug)]
pub struct SketchSampling {
    /// `None` when rows have no weights.
    scale: Option<Scale>,
    /// The total units of the rows that are left to chance, and how many of them to expect.
    /// `None` when every row is kept.
    lottery: Option<(u64, u64)>,
    row_worth: u64,
}

impl SketchSampling {
    /// `weights` must be finite and not negative.
    pub fn new(n_rows: usize, weights: Option<&[f64]>) -> Self {
        let Some(weights) = weights else { return Self::unweighted(n_rows) };
        let pass: WeightPass<'_> = &|visit| {
            visit(weights);
            Ok(())
        };
        Self::weighted(pass, Peers::NONE).expect("only reading and peers can fail")
    }

    pub fn unweighted(n_rows: usize) -> Self {
        let lottery = (n_rows as u64 > SAMPLE_ROWS).then_some((n_rows as u64, SAMPLE_ROWS));
        Self { scale: None, lottery, row_worth: 1 }
    }

    pub fn weighted(pass: WeightPass<'_>, peers: Peers<'_>) -> Result<Self> {
        let scale = Scale::new(pass, peers)?;
        let (mut octaves, mut whole) = (vec![Octave::default(); WEIGHT_BITS as usize + 2], true);
        pass(&mut |weights| {
            for units in weights.iter().map(|&w| scale.units(w)).filter(|&units| units > 0) {
                let octave = &mut octaves[units.ilog2() as usize];
                octave.rows += 1;
                octave.units += units;
            }
            whole = whole && weights.iter().all(|&weight| weight == weight as u64 as f64);
        })?;
        let add = each(|a, b| combined(&[a, b]));
        let (octaves, whole) = peers.merge((octaves, whole), |a, b| (add(a.0, b.0), a.1 && b.1))?;
        // Whole weights count repeated rows.
        let row_worth = if whole { scale.units(1.0) } else { ordinary_mean(&octaves) };
        Ok(Self { scale: Some(scale), lottery: lottery(&octaves), row_worth })
    }

    pub fn is_weighted(&self) -> bool {
        self.scale.is_some()
    }

    /// The integer weight of one ordinary row.
    pub fn row_worth(&self) -> u64 {
        self.row_worth
    }

    /// About the most rows that the sample of a table of `n_rows` holds.
    pub fn sample_rows(n_rows: usize) -> usize {
        n_rows.min((SAMPLE_ROWS + SAMPLE_ROWS / 32) as usize)
    }

    /// Describes `n_rows` (at most 65,536) rows from global row `first_row` on.
    pub fn weigh(
        &self,
        first_row: u64,
        n_rows: usize,
        weights: Option<&[f64]>,
        rows: &mut TileWeights,
    ) {
        rows.uniform = self.scale.is_none();
        rows.units.clear();
        match self.scale.zip(weights) {
            Some((scale, weights)) => rows.units.extend(weights.iter().map(|&w| scale.units(w))),
            None => rows.units.resize(n_rows, 1),
        }
        rows.in_sample.clone_from(&rows.units);
        if let Some((total, winners)) = self.lottery {
            let key = Key::new(SEED);
            let candidates = rows.in_sample.iter_mut().zip(first_row..);
            if rows.uniform {
                // Equal weights can stay 1, since only their ratios matter.
                let cutoff = u64::MAX / total * winners;
                candidates.for_each(|(units, row)| *units = u64::from(key.bits(row) < cutoff));
            } else {
                let threshold = total / winners;
                for (units, row) in candidates {
                    let kept = (key.below(row, threshold as usize) as u64) < *units;
                    *units = u64::from(kept) * threshold.max(*units);
                }
            }
        }
        rows.sampled.resize(n_rows, 0);
        let (sampled, mut n_sampled) = (&mut rows.sampled[..], 0);
        for (row, &units) in rows.in_sample.iter().enumerate() {
            sampled[n_sampled] = row as u16;
            n_sampled += usize::from(units > 0);
        }
        rows.sampled.truncate(n_sampled);
    }
}

/// The weights of a few consecutive rows, shared by all columns.
#[derive(Debug, Default)]
pub struct TileWeights {
    pub units: Vec<u64>,
    /// Each row's weight in the sample, or 0.
    pub(super) in_sample: Vec<u64>,
    pub(super) sampled: Vec<u16>,
    /// Whether every row weighs 1, and so does every row in the sample.
    pub(super) uniform: bool,
}

impl TileWeights {
    pub(super) fn any_missing(&self, values: &[f64]) -> bool {
        // Most tiles have no NaN, which a loop without an early exit shows soonest.
        vectorised!(values.iter().fold(0, |count, value| count + u64::from(value.is_nan()))) > 0
            && values.iter().zip(&self.units).any(|(value, &units)| value.is_nan() && units > 0)
    }
}

/// Scales by a power of two, so that whole weights keep their exact ratios.
#[derive(Clone, Copy, Debug)]
struct Scale {
    /// Two factors, because their product can overflow.
    factors: [f64; 2],
}

impl Scale {
    fn new(pass: WeightPass<'_>, peers: Peers<'_>) -> Result<Self> {
        let mut largest = 0.0;
        pass(&mut |weights| largest = weights.iter().copied().fold(largest, f64::max))?;
        let largest = peers.merge(largest, f64::max)?;
        let largest = if largest > 0.0 { largest.max(f64::MIN_POSITIVE) } else { 1.0 };
        let octave = f64::from_bits(largest.to_bits() & f64::INFINITY.to_bits());
        let scale = |bits: u32| Self { factors: [1.0 / octave, (1u64 << bits) as f64] };
        let (finest, mut total) = (scale(WEIGHT_BITS), 0);
        pass(&mut |weights| {
            total += weights.iter().map(|&weight| u128::from(finest.units(weight))).sum::<u128>();
        })?;
        let total = peers.merge(total, |a, b| a + b)?;
        Ok(scale(WEIGHT_BITS - (total >> TOTAL_BITS).checked_ilog2().map_or(0, |bits| bits + 1)))
    }

    /// Rounds up, so that only a weight of zero gives zero.
    #[inline(always)]
    fn units(self, weight: f64) -> u64 {
        let scaled = weight * self.factors[0] * self.factors[1];
        let floor = scaled as i64;
        (floor + i64::from((floor as f64) < scaled)).max(i64::from(weight > 0.0)) as u64
    }
}

/// The rows whose weights have the same highest bit.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Octave {
    rows: u64,
    units: u64,
}

fn combined(octaves: &[Octave]) -> Octave {
    let rows = octaves.iter().map(|octave| octave.rows).sum();
    Octave { rows, units: octaves.iter().map(|octave| octave.units).sum() }
}

/// Sets aside the rows that are sure to be kept, so that they do not thin out the rest.
fn lottery(octaves: &[Octave]) -> Option<(u64, u64)> {
    let all = combined(octaves);
    if all.rows <= SAMPLE_ROWS {
        return None;
    }
    let (mut total, mut winners) = (all.units, SAMPLE_ROWS);
    for (bit, octave) in octaves.iter().enumerate().rev() {
        if 1 << bit < total / winners || octave.rows >= winners {
            break;
        }
        total -= octave.units;
        winners -= octave.rows;
    }
    Some((total, winners))
}

fn ordinary_mean(octaves: &[Octave]) -> u64 {
    let n_rows = combined(octaves).rows;
    let to_median = (1..octaves.len()).find(|&end| 2 * combined(&octaves[..end]).rows >= n_rows);
    let end = to_median.map_or(octaves.len(), |end| octaves.len().min(end + OUTLIER_OCTAVES));
    let ordinary = combined(&octaves[..end]);
    ordinary.units / ordinary.rows.max(1)
}
