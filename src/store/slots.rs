//! Gives a tree's nodes their slots, and turns its splits into steps that move the rows' slots.

use crate::data::{BinnedColumn, Codes, SparseCodes};
use crate::kernels::routing::{N_SLOTS, Step, Test};
use crate::tree::histogram::{Route, RouteTest};
use crate::tree::{NodeId, ROOT};

/// Every step visits every row. A tree that takes more steps, as when it grows a leaf at a time,
/// splits few of its rows in each.
const MOST_STEPS: usize = 16;

#[derive(Clone)]
pub struct Slots {
    /// By node. It is only valid until the node is split.
    of_node: Vec<u8>,
    /// By slot: the node that has it now.
    pub nodes: Vec<NodeId>,
    n_steps: usize,
}

impl Default for Slots {
    fn default() -> Self {
        Self { of_node: vec![0], nodes: vec![ROOT], n_steps: 0 }
    }
}

/// Splits that are applied together.
pub struct Move<'a> {
    step: Step<'a>,
    /// The step sends all of a node's rows the way of a sparse column's default. Here is each such
    /// split's column and test, and its children's slots.
    sparse: Vec<(&'a SparseCodes, &'a RouteTest, [u8; 2])>,
}

impl Slots {
    pub fn of(&self, node: NodeId) -> u8 {
        self.of_node[node]
    }

    /// Takes as many of the first `routes` as slots can serve.
    pub fn plan<'a>(
        &mut self,
        routes: &mut &'a [Route],
        columns: &'a [BinnedColumn],
    ) -> Vec<Move<'a>> {
        let (mut moves, mut is_new) = (Vec::<Move<'a>>::new(), [false; N_SLOTS]);
        while let Some(route) = routes.first()
            && let Ok(right) = u8::try_from(self.nodes.len())
            && let Some(test) = test_of(route, columns)
        {
            let left = self.of(route.node);
            let open = moves.last_mut().filter(|_| !is_new[usize::from(left)]);
            if !open.is_some_and(|open| open.step.add(left, right, &test)) {
                if self.n_steps == MOST_STEPS {
                    break;
                }
                moves.push(Move { step: Step::new(self.nodes.len()), sparse: Vec::new() });
                (self.n_steps, is_new) = (self.n_steps + 1, [false; _]);
                continue;
            }
            if let (Codes::Sparse(codes), Some(open)) =
                (&columns[route.feature].codes, moves.last_mut())
            {
                open.sparse.push((codes, &route.test, [left, right]));
            }
            (is_new[usize::from(left)], is_new[usize::from(right)]) = (true, true);
            self.of_node.resize(self.of_node.len().max(route.left + 2), 0);
            self.of_node[route.left..][..2].copy_from_slice(&[left, right]);
            self.nodes[usize::from(left)] = route.left;
            self.nodes.push(route.left + 1);
            *routes = &routes[1..];
        }
        moves
    }
}

/// `None` if the split reads raw values or codes of two bytes.
fn test_of<'a>(route: &'a Route, columns: &'a [BinnedColumn]) -> Option<Test<'a>> {
    match (&route.test, &columns[route.feature].codes) {
        (RouteTest::Values(_), _) | (_, Codes::Wide(_)) => None,
        (test, Codes::Sparse(codes)) => Some(Test::All(!test.sends_left(codes.default))),
        (RouteTest::Subset(goes_left), Codes::Byte(codes)) => {
            Some(Test::Subset(codes, &goes_left[..goes_left.len().min(256)]))
        }
        (RouteTest::Range(right), Codes::Byte(codes)) => Some(match u8::try_from(right.start) {
            Ok(low) if !right.is_empty() => {
                Test::Between(codes, [low, (right.end - 1).min(255) as u8])
            }
            _ => Test::All(false),
        }),
    }
}

impl Move<'_> {
    /// Moves the `n_rows` from `first_row` on, whose slots these are.
    pub fn run(&self, first_row: usize, n_rows: usize, slots: &mut [u8]) {
        self.step.run(first_row, slots);
        for &(column, test, children) in &self.sparse {
            let child = |code| children[usize::from(!test.sends_left(code))];
            let by_default = child(column.default);
            for (row, code) in column.between(first_row..first_row + n_rows) {
                let slot = &mut slots[row - first_row];
                *slot = std::hint::select_unpredictable(*slot == by_default, child(code), *slot);
            }
        }
    }
}
