//! Reads a stored category as ranks, for a fit that puts a monotone constraint on it.

use std::sync::Arc;

use super::Shards;
use crate::data::binning::sketch::BYTE_CODES;
use crate::data::{Binning, Codes, FeatureBins, Revision, Schema};
use crate::error::{Error, Result};

/// Replaces the manifest's schema and bins.
pub(super) struct RankedView {
    pub schema: Arc<Schema>,
    pub binning: Binning,
    /// For each ranked feature, the new code of each stored one.
    codes: Vec<(usize, Vec<u8>)>,
}

impl Shards {
    /// The same blocks under some [`Revision::Ranked`], each with the position of its feature.
    pub fn with_ranks(&self, revisions: &[(usize, Revision)]) -> Result<Self> {
        let manifest = &self.contents.manifest;
        let (mut schema, mut binning) = (Schema::clone(&manifest.schema), manifest.binning.clone());
        let mut codes = Vec::new();
        for (at, revision) in revisions {
            let (feature, ranks) = revision.apply(&schema.features[*at])?;
            let most = manifest.max_bin.min(BYTE_CODES - 1);
            let levels = match &binning.features[*at] {
                FeatureBins::Category { levels, pooled: false, .. } if levels.len() <= most => {
                    levels
                }
                _ => {
                    return Err(Error::Value(format!(
                        "'{}' has over {most} levels, too many for a monotone constraint on a \
                         Dataset. Turn it into numbers.",
                        feature.name
                    )));
                }
            };
            let of_bin: Vec<f64> = levels.iter().map(|&level| ranks[level as usize]).collect();
            let mut sorted = of_bin.clone();
            sorted.sort_by(f64::total_cmp);
            // The code of a missing value follows those of the levels, as it did.
            let code = |rank: &f64| sorted.partition_point(|other| other < rank) as u8;
            codes.push((*at, of_bin.iter().map(code).collect()));
            let edges = sorted.windows(2).map(|pair| pair[0].midpoint(pair[1])).collect();
            binning.features[*at] = FeatureBins::Number { edges };
            schema.features[*at] = feature;
        }
        let ranking = RankedView { schema: Arc::new(schema), binning, codes };
        Ok(Self { ranking: Some(Arc::new(ranking)), ..self.clone() })
    }
}

impl RankedView {
    pub(super) fn apply(&self, feature: usize, codes: &mut Codes) {
        let found = self.codes.iter().find(|(at, _)| *at == feature);
        if let (Some((_, new)), Codes::Byte(codes)) = (found, codes) {
            for code in codes {
                *code = new.get(usize::from(*code)).copied().unwrap_or(*code);
            }
        }
    }
}
