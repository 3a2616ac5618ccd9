//! The booster's objectives by name, and how each becomes a loss.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    Loss, LossFunction, absolute_error, custom, huber, log_loss, logistic, quantile, ranking,
    squared_error, survival, tweedie,
};
use crate::error::{Error, Result};

pub const REGISTRY: &[Registration] = &[
    squared_error::SQUARED_ERROR,
    absolute_error::ABSOLUTE_ERROR,
    huber::HUBER,
    quantile::QUANTILE,
    tweedie::POISSON,
    tweedie::GAMMA,
    tweedie::TWEEDIE,
    logistic::LOGISTIC,
    log_loss::LOG_LOSS,
    ranking::NDCG,
    ranking::PAIRWISE,
    survival::COX,
    survival::AFT,
    survival::XGBOOST_COX,
    survival::XGBOOST_AFT,
    custom::CUSTOM,
];

/// The estimator that offers an objective by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    Regression,
    Classification,
    Ranking,
    Survival,
    /// With XGBoost's meanings, which only its own interface offers.
    XgboostSurvival,
    /// No estimator names it: the user passes a function.
    Custom,
}

#[derive(Debug, Serialize)]
pub struct Registration {
    /// Our name, then other libraries' names for the same loss.
    pub names: &'static [&'static str],
    pub task: Task,
    /// The settings that belong to this objective.
    pub settings: &'static [&'static str],
    #[serde(skip)]
    pub build: fn(&LossSettings) -> Result<Box<dyn Loss>>,
}

/// A registered objective with its own settings. As JSON it is `"gamma"`, or
/// `{"huber": {"huber_slope": 2}}`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub struct Objective {
    registration: &'static Registration,
    settings: Map<String, Value>,
}

impl Objective {
    pub fn task(&self) -> Task {
        self.registration.task
    }
}

impl TryFrom<Value> for Objective {
    type Error = String;

    fn try_from(value: Value) -> std::result::Result<Self, String> {
        let named = |registration: &'static Registration| {
            let settings = match value.get(registration.names[0]) {
                Some(settings) => settings.as_object()?.clone(),
                None => (value == registration.names[0]).then(Map::new)?,
            };
            Some(Self { registration, settings })
        };
        REGISTRY.iter().find_map(named).ok_or_else(|| format!("unknown objective {value}"))
    }
}

/// All of a fit's settings that a loss may depend on.
#[derive(Deserialize)]
pub struct LossSettings {
    pub objective: Objective,
    /// Zero unless the target is a class, or several labels.
    pub n_classes: usize,
    pub n_targets: usize,
    #[serde(default)]
    pub reg_lambda: f64,
    #[serde(default)]
    pub max_delta_step: f64,
    /// The user's function, for a custom objective.
    #[serde(skip)]
    pub function: Option<LossFunction>,
}

impl LossSettings {
    pub fn build(&self) -> Result<Box<dyn Loss>> {
        (self.objective.registration.build)(self)
    }

    /// One of the objective's own settings.
    pub(super) fn own<T: DeserializeOwned>(&self, name: &str, default: T) -> Result<T> {
        let read = |value| T::deserialize(value).map_err(|e| Error::Value(format!("{name}: {e}")));
        self.objective.settings.get(name).map_or(Ok(default), read)
    }
}
