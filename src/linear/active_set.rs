//! The least-squares lasso, whose quadratic is the same all along the path. Once the signs are
//! known its solution is linear, so a factor kept from one alpha to the next replaces most sweeps
//! (the active-set method of Osborne, Presnell and Turlach, 2000).

use super::cholesky::Cholesky;
use super::descent::{Coordinate, Limits};
use super::quadratic::Quadratic;
use crate::error::Result;

/// A round admits this many coefficients, and an eighth as many as are active. More would mostly
/// leave again, each having cost a row of the factor.
const ENTRANTS: usize = 8;

/// The coefficients that are not zero, by number, and the factor of their part of the quadratic.
#[derive(Default)]
pub struct ActiveSet {
    numbers: Vec<usize>,
    factor: Cholesky,
}

struct Member {
    at: usize,
    sign: f64,
    /// Minus the objective's derivative.
    downhill: f64,
}

impl ActiveSet {
    /// As [`super::descend`], with no L2 penalty, from the values that the last call left.
    /// `working` has the number of each coordinate, in increasing order.
    pub fn solve(
        &mut self,
        quadratic: &impl Quadratic,
        working: &[usize],
        coordinates: &mut [Coordinate],
        limits: Limits,
    ) -> Result<(usize, Vec<f64>)> {
        let member = |number: &usize| {
            let at = working.partition_point(|each| each < number);
            let Coordinate { value, slope, l1, .. } = coordinates[at];
            Member { at, sign: value.signum(), downhill: -slope - l1.copysign(value) }
        };
        let mut members: Vec<Member> = self.numbers.iter().map(member).collect();
        let mut image = vec![0.0; quadratic.image_len()];
        let (mut column, mut rounds) = (image.clone(), 0);
        loop {
            let before: Vec<_> = members.iter().map(|m| (m.at, coordinates[m.at].value)).collect();
            self.settle(&mut members, coordinates);
            for (at, value) in before {
                quadratic.add(at, coordinates[at].value - value, &mut image);
            }
            rounds += 1;
            let entrants = entrants(quadratic, coordinates, &image, ENTRANTS + members.len() / 8);
            if entrants.is_empty() || rounds >= limits.max_sweeps {
                return Ok((rounds, image));
            }
            for entrant in entrants {
                limits.workers.check()?;
                column.fill(0.0);
                quadratic.add(entrant.at, 1.0, &mut column);
                let row = members.iter().map(|each| quadratic.product(each.at, &column)).collect();
                self.factor.push(row, quadratic.diagonal(entrant.at));
                self.numbers.push(working[entrant.at]);
                members.push(entrant);
            }
        }
    }

    /// Moves the members to their minimum. One that reaches zero on the way leaves.
    fn settle(&mut self, members: &mut Vec<Member>, coordinates: &mut [Coordinate]) {
        loop {
            let mut direction: Vec<f64> = members.iter().map(|each| each.downhill).collect();
            self.factor.solve(&mut direction);
            let (mut step, mut leaver) = (1.0, None);
            for (index, (member, change)) in members.iter().zip(&direction).enumerate() {
                let value = coordinates[member.at].value;
                if member.sign * (value + step * change) <= 0.0 && member.sign * change <= 0.0 {
                    step = if value == 0.0 { 0.0 } else { -value / change };
                    leaver = Some(index);
                }
            }
            for (member, change) in members.iter_mut().zip(&direction) {
                coordinates[member.at].value += step * change;
                member.downhill *= 1.0 - step;
            }
            // Rounding can bring a second member to zero, or past it, in the same step.
            let is_spent = |each: &Member| each.sign * coordinates[each.at].value <= 0.0;
            let Some(index) = leaver.or_else(|| members.iter().position(is_spent)) else { return };
            coordinates[members.remove(index).at].value = 0.0;
            self.numbers.remove(index);
            self.factor.remove(index);
        }
    }
}

/// The coefficients at zero that most want to move.
fn entrants(
    quadratic: &impl Quadratic,
    coordinates: &[Coordinate],
    image: &[f64],
    most: usize,
) -> Vec<Member> {
    let mut found = Vec::new();
    for (at, &Coordinate { value, slope, l1, tolerance, .. }) in coordinates.iter().enumerate() {
        if value == 0.0 && quadratic.diagonal(at) > 0.0 {
            let pull = -slope - quadratic.product(at, image);
            if pull.abs() - l1 > tolerance {
                found.push(Member { at, sign: pull.signum(), downhill: pull - l1.copysign(pull) });
            }
        }
    }
    let gain = |member: &Member| member.downhill.powi(2) / quadratic.diagonal(member.at);
    found.sort_by(|a, b| gain(b).total_cmp(&gain(a)));
    found.truncate(most);
    found
}
