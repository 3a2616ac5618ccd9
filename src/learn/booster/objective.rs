//! The booster's objectives, and the loss that each one stands for.

use serde::Deserialize;

use super::Settings;
use crate::error::{Error, Result};
use crate::loss::{
    Custom, EachTarget, Gain, Huber, LambdaMart, LineSearched, Link, Logistic, Loss, Pairs,
    Quantile, SmoothedAbsolute, Softmax, SquaredError, Tweedie,
};

/// Each holds the settings that no other reads.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Objective {
    SquaredError,
    AbsoluteError,
    Huber { huber_slope: f64 },
    Quantile { quantile_alpha: Vec<f64> },
    Poisson,
    Gamma,
    Tweedie { tweedie_variance_power: f64 },
    LogLoss,
    Ndcg { lambdarank_num_pair_per_sample: usize, ndcg_exp_gain: bool },
    Pairwise { lambdarank_num_pair_per_sample: usize },
    Custom,
}

impl Objective {
    pub(super) fn ranks(&self) -> bool {
        matches!(self, Self::Ndcg { .. } | Self::Pairwise { .. })
    }
}

impl Settings {
    pub(super) fn loss(&self) -> Result<Box<dyn Loss>> {
        let loss: Box<dyn Loss> = match self.objective {
            Objective::SquaredError => Box::new(SquaredError),
            Objective::AbsoluteError => Box::new(SmoothedAbsolute { lambda: self.reg_lambda }),
            Objective::Huber { huber_slope } => {
                Box::new(LineSearched(vec![Huber::with_threshold(huber_slope)]))
            }
            Objective::Quantile { ref quantile_alpha } => {
                let levels = quantile_alpha.iter().map(|&level| Quantile { level });
                Box::new(LineSearched(levels.collect()))
            }
            Objective::Poisson => Box::new(Tweedie::poisson(self.max_delta_step)),
            Objective::Gamma => Box::new(Tweedie::gamma()),
            Objective::Tweedie { tweedie_variance_power: power } => Box::new(Tweedie::new(power)),
            Objective::LogLoss if self.n_classes == 2 => Box::new(Logistic),
            Objective::LogLoss => Box::new(Softmax { n_classes: self.n_classes }),
            Objective::Ndcg { lambdarank_num_pair_per_sample: truncation, ndcg_exp_gain } => {
                let gain = if ndcg_exp_gain { Gain::Exponential } else { Gain::Linear };
                Box::new(LambdaMart::new(Pairs { ndcg: Some(gain), truncation }))
            }
            Objective::Pairwise { lambdarank_num_pair_per_sample: truncation } => {
                Box::new(LambdaMart::new(Pairs { ndcg: None, truncation }))
            }
            Objective::Custom => return self.custom_loss(),
        };
        let n_targets = self.n_targets;
        Ok(if n_targets > 1 { Box::new(EachTarget { loss, n_targets }) } else { loss })
    }

    /// One for each member. A loss may read the member's penalty, and members that shared one could
    /// deadlock while it gathers its queries.
    pub(super) fn losses(&self) -> Result<Vec<Box<dyn Loss>>> {
        let of_member = |own: &Self| match self.objective {
            Objective::Custom => self.loss(),
            _ => own.loss(),
        };
        self.each_member().iter().map(of_member).collect()
    }

    fn custom_loss(&self) -> Result<Box<dyn Loss>> {
        let missing = || Error::Value("a custom objective needs its function".into());
        let function = self.function.clone().ok_or_else(missing)?;
        let (link, n_outputs) = match self.n_classes {
            0 => (Link::Identity, self.n_targets.max(1)),
            2 => (Link::Logistic, 1),
            n_classes => (Link::Softmax, n_classes),
        };
        Ok(Box::new(Custom { function, link, n_outputs }))
    }
}
