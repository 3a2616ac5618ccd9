//! The number of rows with weight, and their extreme targets and weights, wherever they are.

use serde::{Deserialize, Serialize};

use super::set::{Visit, uncached};
use super::{RowSource, merge_each};
use crate::data::Targets;
use crate::error::Result;
use crate::runtime::{Monitor, Peers};

/// The greatest distinct values, in falling order, each with its number of rows.
#[derive(Default, Serialize, Deserialize)]
pub struct Greatest(pub Vec<(f64, u64)>);

impl Greatest {
    fn push(&mut self, (value, n_rows): (f64, u64), most: usize) {
        if self.0.len() == most && value < self.0[most - 1].0 {
            return;
        }
        match self.0.binary_search_by(|(own, _)| (value + 0.0).total_cmp(own)) {
            Ok(at) => self.0[at].1 += n_rows,
            Err(at) => self.0.insert(at, (value + 0.0, n_rows)),
        }
        self.0.truncate(most);
    }
}

pub fn count_weighted(source: RowSource<'_>, peers: Peers<'_>, monitor: &Monitor) -> Result<usize> {
    let (set, lanes) = uncached(source, Vec::new());
    let of_segment = |Visit { rows, .. }: Visit<'_>| {
        Ok((0..rows.n_rows).filter(|&row| rows.weight_of(row) > 0.0).count())
    };
    set.reduce(&lanes, monitor, peers, &of_segment, &|a, b| a + b)
}

/// Of the rows that have weight: the `most` greatest weights, and then for each numeric target its
/// greatest values and the greatest of its negation.
pub fn extremes(
    source: RowSource<'_>,
    most: usize,
    peers: Peers<'_>,
    monitor: &Monitor,
) -> Result<Vec<Greatest>> {
    let (set, lanes) = uncached(source, Vec::new());
    let of_segment = |Visit { rows, .. }: Visit<'_>| {
        let greatest = |value: &dyn Fn(usize) -> f64| {
            let mut greatest = Greatest::default();
            let live = (0..rows.n_rows).filter(|&row| rows.weight_of(row) > 0.0);
            live.for_each(|row| greatest.push((value(row), 1), most));
            greatest
        };
        let mut all = vec![greatest(&|row| rows.weight_of(row))];
        if let Targets::Values(values) = rows.targets {
            for column in values.iter() {
                all.extend([greatest(&|row| column[row]), greatest(&|row| -column[row])]);
            }
        }
        Ok(all)
    };
    let merge = |mut ours: Greatest, theirs: Greatest| {
        theirs.0.into_iter().for_each(|entry| ours.push(entry, most));
        ours
    };
    set.reduce(&lanes, monitor, peers, &of_segment, &|a, b| merge_each(a, b, merge))
}
