//! What forests and bagging share: drawing rows, weighing members, and scoring them on rows that
//! they did not see. A member here is only a number, and its predictions.

mod bootstrap;
mod chances;
mod held_out;
mod weights;

pub use bootstrap::{Bootstrap, Sampling};
pub(super) use chances::running_sums;
pub use held_out::{Ballot, HeldOut, Scores, Truth, harden, likeliest};
pub use weights::Weighting;
