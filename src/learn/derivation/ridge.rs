//! Ridge regression on many columns by conjugate gradients, for every fold at once.
//!
//! Each vector lane leaves out one fold, and one more uses all the rows. So the out-of-fold error
//! is known after each step, and the descent stops where that is least.

use std::array::from_fn;
use std::ops::Range;

use super::view::N_FOLDS;
use crate::error::Result;
use crate::kernels::vectorised;
use crate::runtime::Workers;

/// Lane `k` leaves out fold `k`, and lane [`N_FOLDS`] none.
pub type Lanes = [f32; 8];

const MOST_STEPS: usize = 40;
/// The descent ends after this many steps that each gain under this share of the variance.
const PATIENCE: usize = 2;
const LEAST_GAIN: f64 = 1e-3;
/// The first steps mostly fit the mean row, and gain little out of fold.
const FEWEST_STEPS: usize = 5;
/// The rows are summed in parts of about this many entries. Their number depends on the data alone.
const PART_ENTRIES: usize = 1 << 19;
const MOST_PARTS: usize = 16;
/// A fit is kept if it lowers the error by this many rows' worth, which chance seldom does.
const LEAST_EVIDENCE: f64 = 8.0;

/// A matrix, read a row at a time.
pub trait Design: Sync {
    fn n_columns(&self) -> usize;

    fn n_entries(&self) -> usize;

    /// Equal examples may share a row.
    #[inline(always)]
    fn row_of(&self, example: usize) -> usize {
        example
    }

    /// Calls `visit(column, value)` on each entry of a row.
    fn for_each_entry(&self, row: usize, visit: impl FnMut(usize, f32));
}

/// Each list has an entry for each example.
pub struct Problem<'a> {
    /// Centred.
    pub targets: &'a [f64],
    /// A typical one is 1.
    pub weights: &'a [f64],
    pub folds: &'a [u8],
    pub penalty: f32,
}

#[inline(always)]
fn add_scaled(sum: &mut Lanes, factor: Lanes, term: Lanes) {
    for lane in 0..sum.len() {
        sum[lane] += factor[lane] * term[lane];
    }
}

fn add_each(sums: &mut [Lanes], factor: Lanes, terms: &[Lanes]) {
    vectorised!(for (sum, &term) in sums.iter_mut().zip(terms) {
        add_scaled(sum, factor, term);
    });
}

fn dot(a: &[Lanes], b: &[Lanes]) -> [f64; 8] {
    let mut sum = [0.0; 8];
    vectorised!(for (a, b) in a.iter().zip(b) {
        for lane in 0..sum.len() {
            sum[lane] += f64::from(a[lane]) * f64::from(b[lane]);
        }
    });
    sum
}

fn ratio(over: [f64; 8], under: [f64; 8]) -> Lanes {
    from_fn(|lane| if under[lane] > 0.0 { (over[lane] / under[lane]) as f32 } else { 0.0 })
}

impl Problem<'_> {
    /// Each column's coefficients, or `None` if they predict no better than chance.
    pub fn solve(&self, design: &impl Design, workers: Workers) -> Result<Option<Vec<Lanes>>> {
        let examples = 0..self.targets.len();
        let squares = |errors: &[f64]| -> f64 {
            errors.iter().zip(self.weights).map(|(error, weight)| weight * error * error).sum()
        };
        // At unit variance, nothing overflows 32 bits.
        let unit = (squares(self.targets) / examples.len() as f64).sqrt();
        if !unit.is_normal() {
            return Ok(None);
        }
        let mut errors = Vec::from_iter(self.targets.iter().map(|target| target / unit));
        let variance = squares(&errors);
        let n_rows = examples.clone().map(|at| design.row_of(at) + 1).max().unwrap_or(0);
        let [mut sizes, mut amounts] = [(); 2].map(|()| vec![Lanes::default(); n_rows]);
        for at in examples.clone() {
            let mut weight = [self.weights[at] as f32; 8];
            weight[usize::from(self.folds[at])] = 0.0;
            add_scaled(&mut sizes[design.row_of(at)], weight, [1.0; 8]);
            add_scaled(&mut amounts[design.row_of(at)], weight, [errors[at] as f32; 8]);
        }

        let mut residual = transposed_times(design, &amounts, |_| [1.0; 8], workers)?.0;
        let (mut direction, mut size) = (residual.clone(), dot(&residual, &residual));
        let mut coefficients = vec![Lanes::default(); design.n_columns()];
        let (mut best, mut least, mut n_idle) = (None, variance, 0);
        for count in 1..=MOST_STEPS {
            let (mut image, moves) = transposed_times(
                design,
                &sizes,
                #[inline(always)]
                |row| {
                    let mut sum = Lanes::default();
                    design.for_each_entry(
                        row,
                        #[inline(always)]
                        |at, x| add_scaled(&mut sum, [x; 8], direction[at]),
                    );
                    sum
                },
                workers,
            )?;
            add_each(&mut image, [self.penalty; 8], &direction);
            let step = ratio(size, dot(&direction, &image));
            add_each(&mut coefficients, step, &direction);
            add_each(&mut residual, step.map(|step| -step), &image);
            let last_size = std::mem::replace(&mut size, dot(&residual, &residual));
            image.copy_from_slice(&residual);
            add_each(&mut image, ratio(size, last_size), &direction);
            direction = image;

            for (at, (error, &fold)) in errors.iter_mut().zip(self.folds).enumerate() {
                let lane = usize::from(fold);
                *error -= f64::from(step[lane] * moves[design.row_of(at)][lane]);
            }
            let error = squares(&errors);
            n_idle = if error < least - LEAST_GAIN * variance { 0 } else { n_idle + 1 };
            if error < least {
                (best, least) = (Some(coefficients.clone()), error);
            }
            if n_idle >= PATIENCE && count >= FEWEST_STEPS {
                break;
            }
        }
        let evidence = (1.0 - least / variance) * examples.len() as f64;
        let rescaled = |lanes: Lanes| lanes.map(|value| (f64::from(value) * unit) as f32);
        let best = best.filter(|_| evidence >= LEAST_EVIDENCE);
        Ok(best.map(|best| best.into_iter().map(rescaled).collect()))
    }
}

/// The design's transpose times each row's `factors` times its `value`, and then those values.
fn transposed_times(
    design: &impl Design,
    factors: &[Lanes],
    value: impl Fn(usize) -> Lanes + Sync,
    workers: Workers,
) -> Result<(Vec<Lanes>, Vec<Lanes>)> {
    let (n_rows, n_parts) =
        (factors.len(), (design.n_entries() / PART_ENTRIES).clamp(1, MOST_PARTS));
    let of_part = |rows: Range<usize>| {
        let (mut sums, mut values) = (vec![Lanes::default(); design.n_columns()], Vec::new());
        vectorised!(for row in rows {
            let (own, mut weighted) = (value(row), Lanes::default());
            values.push(own);
            add_scaled(&mut weighted, factors[row], own);
            design.for_each_entry(
                row,
                #[inline(always)]
                |at, x| add_scaled(&mut sums[at], [x; 8], weighted),
            );
        });
        Ok((sums, values))
    };
    let parts = (0..n_parts).map(|at| at * n_rows / n_parts..(at + 1) * n_rows / n_parts);
    let merged = workers.map(parts, of_part)?.into_iter().reduce(|mut all, (sums, values)| {
        add_each(&mut all.0, [1.0; 8], &sums);
        all.1.extend(values);
        all
    });
    Ok(merged.expect("there is a part"))
}

const _: () = assert!(N_FOLDS < size_of::<Lanes>() / size_of::<f32>());

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::random::Key;

    /// Each row has a 1 in the column of its group.
    struct Groups(Vec<usize>);

    impl Design for Groups {
        fn n_columns(&self) -> usize {
            3
        }

        fn n_entries(&self) -> usize {
            self.0.len()
        }

        fn for_each_entry(&self, row: usize, mut visit: impl FnMut(usize, f32)) {
            visit(self.0[row], 1.0);
        }
    }

    #[test]
    fn each_lane_has_the_shrunk_means_of_its_own_rows_and_noise_has_none() {
        let design = Groups((0..300).map(|row| Key::new(0).below(row, 3)).collect());
        let (weights, folds) = (vec![1.0; 300], Vec::from_iter((0..300).map(|r| (r % 5) as u8)));
        let solve = |targets: &[f64]| {
            let problem = Problem { targets, weights: &weights, folds: &folds, penalty: 2.0 };
            problem.solve(&design, Workers::Inline).unwrap()
        };
        let targets = Vec::from_iter(design.0.iter().map(|&group| 100.0 * (group as f64 - 1.0)));
        let found = solve(&targets).unwrap();
        for lane in 0..=N_FOLDS {
            let own = (0..300).filter(|&row| design.0[row] == 2 && row % 5 != lane).count() as f32;
            assert!((found[2][lane] - 100.0 * own / (own + 2.0)).abs() < 0.5, "{found:?}");
        }
        assert!(solve(&Vec::from_iter((0..300).map(|r| Key::new(1).uniform(r) - 0.5))).is_none());
    }
}
