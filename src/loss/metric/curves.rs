//! Areas under the curves that a falling threshold traces. Rows of equal score cross it together.

use rayon::prelude::*;
use serde::Deserialize;

use super::predictions;
use crate::data::Targets;
use crate::kernels::math::sort_key;
use crate::loss::Link;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Curve {
    Auc,
    AveragePrecision,
}

/// A score's key and a weight's bits. Sorting by both fixes the order of every sum.
type Entry = (i64, u64);

/// The weight of positive and of negative rows.
#[derive(Clone, Copy, Default)]
struct Mass {
    positive: f64,
    negative: f64,
}

impl Curve {
    /// The area for classes, or the plain mean of the areas of those labels that have one. A label
    /// needs weight both on and off. If none has that, the result is what chance gives the AUC.
    pub fn score(
        self,
        link: Link,
        scores: &[&[f64]],
        targets: Targets<'_>,
        weights: Option<&[f64]>,
    ) -> f64 {
        let Targets::Values(labels) = targets else {
            return self.area(link, scores, targets.classes(), weights);
        };
        let of_label = |label: usize| {
            let classes = Targets::numbers(labels.column(label)).as_classes();
            let is_live = |&row: &usize| weights.is_none_or(|weights| weights[row] > 0.0);
            let mut live = (0..classes.len()).filter(is_live).map(|row| classes[row]);
            let first = live.next()?;
            live.any(|class| class != first)
                .then(|| self.area(link, &[scores[label]], &classes, weights))
        };
        let areas: Vec<f64> = (0..scores.len()).into_par_iter().filter_map(of_label).collect();
        if areas.is_empty() { 0.5 } else { areas.iter().sum::<f64>() / areas.len() as f64 }
    }

    /// With many classes, each stands against the rest and counts by its weight. At least two
    /// classes must have some. `scores` is (outputs, rows).
    fn area(self, link: Link, scores: &[&[f64]], classes: &[u16], weights: Option<&[f64]>) -> f64 {
        let against_rest = |class: usize, scores: &[f64], stride: usize| {
            let side = |positive: bool| {
                let rows = classes.iter().zip(scores.iter().step_by(stride)).enumerate();
                let mut entries: Vec<Entry> = rows
                    .filter(|&(_, (&own, _))| (usize::from(own) == class) == positive)
                    .map(|(row, (_, &score))| (score, weights.map_or(1.0, |weights| weights[row])))
                    .filter(|&(_, weight)| weight > 0.0)
                    .map(|(score, weight)| (sort_key(score), weight.to_bits()))
                    .collect();
                entries.par_sort_unstable();
                entries
            };
            let (positives, negatives) = rayon::join(|| side(true), || side(false));
            self.sweep(&positives, &negatives)
        };
        if let [only] = scores {
            return against_rest(1, only, 1).0;
        }
        let probabilities = predictions(link, scores);
        let areas: Vec<_> = (0..scores.len())
            .into_par_iter()
            .map(|class| against_rest(class, &probabilities[class..], scores.len()))
            .filter(|&(_, weight)| weight > 0.0)
            .collect();
        let total: f64 = areas.iter().map(|(_, weight)| weight).sum();
        areas.iter().map(|(area, weight)| area * weight).sum::<f64>() / total
    }

    /// The area, and the weight of the positives. Both sides are in rising order.
    fn sweep(self, mut positives: &[Entry], mut negatives: &[Entry]) -> (f64, f64) {
        let total = |side: &[Entry]| side.iter().rev().map(weight_of).sum::<f64>();
        let all = Mass { positive: total(positives), negative: total(negatives) };
        let (mut above, mut area) = (Mass::default(), 0.0);
        while let Some(&(key, _)) = positives.last() {
            let before = above;
            take_while(&mut negatives, &mut above.negative, |other| other > key);
            let higher_negatives = above.negative;
            take_while(&mut negatives, &mut above.negative, |other| other == key);
            take_while(&mut positives, &mut above.positive, |other| other == key);
            let height = match self {
                Self::Auc => 1.0 - (higher_negatives + above.negative) / 2.0 / all.negative,
                Self::AveragePrecision => above.positive / (above.positive + above.negative),
            };
            area += (above.positive - before.positive) * height;
        }
        (area / all.positive, all.positive)
    }
}

fn weight_of(entry: &Entry) -> f64 {
    f64::from_bits(entry.1)
}

/// Moves the weight of the highest entries into `taken`, for as long as their keys are wanted.
#[inline]
fn take_while(entries: &mut &[Entry], taken: &mut f64, wanted: impl Fn(i64) -> bool) {
    while let Some((last, rest)) = entries.split_last().filter(|(last, _)| wanted(last.0)) {
        *taken += weight_of(last);
        *entries = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn four_rows_with_a_tie_by_hand() {
        let (scores, classes) = ([2.0, 0.0, -0.0, -1.0], [1, 0, 1, 0]);
        let area = |curve: Curve| {
            curve.area(Link::Logistic, &[&scores], &classes, Some(&[1.0, 2.0, 3.0, 2.0]))
        };
        // Of 4 × 4 pairs, the 3 × 2 that tie count for half.
        assert_eq!(area(Curve::Auc), 13.0 / 16.0);
        assert_eq!(area(Curve::AveragePrecision), (1.0 + 3.0 * (4.0 / 6.0)) / 4.0);
    }
}
