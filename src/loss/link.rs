//! From raw scores to predictions.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Link {
    /// The raw score is the prediction.
    Identity,
    /// One raw score: the log odds of the second of two classes.
    Logistic,
    /// One raw score for each class.
    Softmax,
}
