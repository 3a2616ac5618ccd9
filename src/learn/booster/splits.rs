//! A split as a search finds it: between bins, or between values.

use crate::data::Binning;
use crate::tree::histogram::{Proposal, Route, RouteTest};
use crate::tree::{Constraints, NodeId, Rule, Shape, Split};

pub trait FoundSplit {
    /// How the split must order its children's outputs.
    fn direction(&self, constraints: &Constraints) -> i8;

    fn route(&self, binning: &Binning, node: NodeId, left: NodeId) -> Route;

    fn on_values(&self, binning: &Binning, gain: f64) -> Split;

    /// The feature, and whether its missing values go left.
    fn missing_side(&mut self) -> (usize, &mut bool);
}

impl FoundSplit for Proposal {
    fn direction(&self, constraints: &Constraints) -> i8 {
        self.split.direction(constraints)
    }

    fn route(&self, binning: &Binning, node: NodeId, left: NodeId) -> Route {
        self.split.route(binning, node, left)
    }

    fn on_values(&self, binning: &Binning, gain: f64) -> Split {
        self.split.on_values(binning, gain)
    }

    fn missing_side(&mut self) -> (usize, &mut bool) {
        (self.split.feature, &mut self.split.missing_left)
    }
}

impl FoundSplit for Split {
    fn direction(&self, constraints: &Constraints) -> i8 {
        let sets_missing_apart = self.rule == Rule::Below(f64::NEG_INFINITY);
        if sets_missing_apart { 0 } else { constraints.direction(self.feature as usize) }
    }

    fn route(&self, _: &Binning, node: NodeId, left: NodeId) -> Route {
        Route { node, left, feature: self.feature as usize, test: RouteTest::Values(self.clone()) }
    }

    fn on_values(&self, _: &Binning, gain: f64) -> Split {
        Split { gain, ..self.clone() }
    }

    fn missing_side(&mut self) -> (usize, &mut bool) {
        (self.feature as usize, &mut self.missing_left)
    }
}

pub fn routes(shape: &Shape<impl FoundSplit>, binning: &Binning) -> Vec<Route> {
    let route = |(node, left): (NodeId, NodeId)| {
        Some(shape.branches[node].as_ref()?.split.route(binning, node, left))
    };
    shape.splits().filter_map(route).collect()
}
