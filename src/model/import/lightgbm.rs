//! The text that LightGBM's `save_model` writes.

use std::collections::BTreeMap;
use std::str::FromStr;

use hashbrown::HashMap;

use super::categories::{Category, settle};
use super::lightgbm_columns::categories;
use super::{Content, Foreign, Parsed, as_regressor, assemble, entry, in_tree, number};
use crate::data::{Conventions, NEAR_ZERO, Zeros};
use crate::loss::Link;
use crate::model::Model;
use crate::tree::{Rule, Tree};

// The bits of a split's `decision_type`.
const IS_SET: u8 = 1;
const DEFAULT_LEFT: u8 = 2;
const ZERO_IS_MISSING: u8 = 4;
const NAN_IS_MISSING: u8 = 8;

/// What can follow the trees. Early versions, and some other writers, leave out the first.
const AFTER_TREES: [&str; 5] = [
    "\nend of trees",
    "\nfeature importances:",
    "\nfeature_importances:",
    "\nparameters:",
    "\npandas_categorical:",
];

/// A threshold on an ordered category becomes a set, which is larger. This bounds them all.
const LEVELS_PER_BYTE: usize = 64;

/// A paragraph of `key=value` lines.
struct Fields<'a>(HashMap<&'a str, &'a str>);

/// What reading the trees needs, and what it finds out.
struct Reader<'a> {
    categories: &'a BTreeMap<usize, Category>,
    /// What each leaf is multiplied by.
    scale: f64,
    levels_allowed: usize,
    /// The missing-value bits of all numeric splits.
    missing: u8,
}

/// `category_columns` names the columns that were pandas categories, where the file leaves doubt.
/// The text is a warning of such doubt.
/// `is_regressor` says that it came from an estimator that predicts numbers, whatever its objective.
pub fn from_lightgbm(
    bytes: &[u8],
    category_columns: Option<&[String]>,
    is_regressor: bool,
) -> Parsed<(Model, Option<String>)> {
    let text = str::from_utf8(bytes).ok().filter(|text| text.lines().next() == Some("tree"));
    let text = text.ok_or("it is not the text that LightGBM's save_model writes")?;
    let end = AFTER_TREES.iter().filter_map(|heading| text.find(heading)).min();
    let (body, tail) = text.split_at(end.unwrap_or(text.len()));
    let mut paragraphs = body.split("\nTree=").map(Fields::new);
    let head = paragraphs.next().ok_or("it is empty")?;
    let paragraphs: Vec<_> = paragraphs.collect();
    if end.is_none() && !(body.ends_with('\n') && are_whole(&head, &paragraphs)?) {
        return Err("it is truncated".into());
    }

    let n_outputs: usize = head.one("num_tree_per_iteration")?;
    if !(1..=bytes.len()).contains(&n_outputs) || !paragraphs.len().is_multiple_of(n_outputs) {
        return Err(format!("its {} trees are not rounds of {n_outputs}", paragraphs.len()));
    }
    let (link, mut scale) = link_of(head.0.get("objective").unwrap_or(&"custom"))?;
    let link = if is_regressor { as_regressor(link)? } else { link };
    if head.0.contains_key("average_output") {
        scale /= (paragraphs.len() / n_outputs).max(1) as f64;
    }
    let names: Vec<String> = head.text("feature_names")?.split(' ').map(str::to_owned).collect();
    let (mut categories, doubt) =
        categories(&names, head.text("feature_infos")?, tail, category_columns)?;

    let levels_allowed = bytes.len().saturating_mul(LEVELS_PER_BYTE);
    let mut reader = Reader { categories: &categories, scale, levels_allowed, missing: 0 };
    let tree = |(index, fields)| reader.tree(fields, index % n_outputs).map_err(in_tree(index));
    let mut trees = paragraphs.iter().enumerate().map(tree).collect::<Parsed<Vec<_>>>()?;
    let zeros = match reader.missing {
        ZERO_IS_MISSING => Zeros::Missing,
        0 | NAN_IS_MISSING => Zeros::Plain,
        _ => return Err("only some of its rounds were trained with zero_as_missing".into()),
    };
    for split in trees.iter().flat_map(Tree::splits) {
        if matches!(split.rule, Rule::OneOf(_)) {
            categories.entry(split.feature as usize).or_insert(Category::Codes);
        }
    }

    let n_features = names.len();
    let is_named = names.iter().enumerate().any(|(at, name)| *name != format!("Column_{at}"));
    let conventions = Conventions { zeros, underscored: is_named, codings: Vec::new() };
    let (names, categories) = (is_named.then_some(names), categories.into_iter().collect());
    let schema = settle(names, n_features, categories, conventions, &mut trees)?;
    let model = Model::new(schema.into(), link, vec![0.0; n_outputs], trees);
    Ok((model.map_err(|error| error.to_string())?, doubt))
}

/// Whether the trees are as many as the head says, and the last reaches its last field.
fn are_whole(head: &Fields, trees: &[Fields]) -> Parsed<bool> {
    let sizes = head.list::<usize>("tree_sizes")?;
    let is_finished = trees.last().is_some_and(|tree| tree.0.contains_key("shrinkage"));
    Ok(is_finished && (sizes.is_empty() || sizes.len() == trees.len()))
}

/// The link, and the factor that turns LightGBM's raw scores into its own.
fn link_of(objective: &str) -> Parsed<(Link, f64)> {
    let words: Vec<_> = objective.split(' ').collect();
    let sigmoid = words.iter().find_map(|word| word.strip_prefix("sigmoid:"));
    let scale = number(sigmoid.unwrap_or("1"), "sigmoid")?;
    let link = match words[0] {
        _ if words.contains(&"sqrt") => return Err("hornbeam has no link for reg_sqrt".into()),
        "regression" | "regression_l1" | "huber" | "fair" | "quantile" | "mape" | "lambdarank"
        | "rank_xendcg" | "custom" => Link::Identity,
        "poisson" | "gamma" | "tweedie" => Link::Log,
        "binary" => Link::Logistic,
        "cross_entropy" => Link::Logit,
        "multiclass" => Link::Softmax,
        "multiclassova" => Link::OneAgainstRest,
        other => return Err(format!("hornbeam has no link for the objective '{other}'")),
    };
    Ok((link, scale))
}

impl<'a> Fields<'a> {
    fn new(paragraph: &'a str) -> Self {
        Self(paragraph.lines().map(|line| line.split_once('=').unwrap_or((line, ""))).collect())
    }

    fn text(&self, key: &str) -> Parsed<&'a str> {
        self.0.get(key).copied().ok_or_else(|| format!("it has no {key}"))
    }

    fn one<T: FromStr>(&self, key: &str) -> Parsed<T> {
        number(self.text(key)?, key)
    }

    /// An absent list is empty.
    fn list<T: FromStr>(&self, key: &str) -> Parsed<Vec<T>> {
        self.0.get(key).unwrap_or(&"").split_whitespace().map(|word| number(word, key)).collect()
    }
}

impl Reader<'_> {
    fn tree(&mut self, fields: &Fields, output: usize) -> Parsed<Tree> {
        if fields.0.get("is_linear").is_some_and(|flag| *flag != "0") {
            return Err("hornbeam has no linear models in leaves, as linear_tree makes".into());
        }
        let (features, kinds) = (fields.list("split_feature")?, fields.list("decision_type")?);
        let (thresholds, gains) = (fields.list("threshold")?, fields.list::<f64>("split_gain")?);
        let (lefts, rights) = (fields.list("left_child")?, fields.list("right_child")?);
        let (values, leaf_rows) = (fields.list::<f64>("leaf_value")?, fields.list("leaf_count")?);
        let inner_rows = fields.list("internal_count")?;
        let (bounds, words) = (fields.list("cat_boundaries")?, fields.list("cat_threshold")?);
        if fields.one::<usize>("num_leaves")? != values.len() {
            return Err("its leaf values do not match num_leaves".into());
        }
        // Leaf k is the child −k − 1. LightGBM's SHAP values weigh nodes by their rows.
        assemble(2 * values.len(), output, |id| {
            if id < 0 || values.len() == 1 {
                let leaf = if id < 0 { !id } else { 0 };
                let content = Content::Leaf(vec![entry(&values, leaf, "leaf_value")? * self.scale]);
                let rows: u64 = leaf_rows.get(leaf as usize).copied().unwrap_or(0);
                return Ok(Foreign { content, rows, cover: rows as f64 });
            }
            let feature = entry(&features, id, "split_feature")?;
            let kind: u8 = entry(&kinds, id, "decision_type")?;
            let threshold: f64 = entry(&thresholds, id, "threshold")?;
            let mut children =
                [entry(&lefts, id, "left_child")?, entry(&rights, id, "right_child")?];
            let (rule, missing_left) = match kind & IS_SET {
                // Every number goes left, infinity too, which only the mirrored rule can say.
                0 if threshold == f64::INFINITY && !self.categories.contains_key(&feature) => {
                    children.reverse();
                    let (_, missing_left) = self.threshold_rule(feature, threshold, kind)?;
                    (Rule::Below(f64::NEG_INFINITY), !missing_left)
                }
                0 => self.threshold_rule(feature, threshold, kind)?,
                _ => (self.set_rule(&bounds, &words, threshold as usize)?, false),
            };
            let gain = Some(entry(&gains, id, "split_gain")?).filter(|gain| gain.is_finite());
            let gain = gain.unwrap_or(0.0);
            let rows: u64 = entry(&inner_rows, id, "internal_count")?;
            let content = Content::Fork { feature, rule, missing_left, gain, children };
            Ok(Foreign { content, rows, cover: rows as f64 })
        })
    }

    /// LightGBM sends `x <= threshold` left, after it makes all that is near zero exactly zero.
    fn threshold_rule(&mut self, feature: usize, threshold: f64, kind: u8) -> Parsed<(Rule, bool)> {
        let missing = kind & (ZERO_IS_MISSING | NAN_IS_MISSING);
        let missing_left = if missing == 0 { 0.0 <= threshold } else { kind & DEFAULT_LEFT != 0 };
        let n_labels = match self.categories.get(&feature) {
            Some(Category::Labelled(labels)) => labels.len(),
            _ => {
                self.missing |= missing;
                let first_right = match threshold.abs() <= NEAR_ZERO {
                    true if threshold < 0.0 => -NEAR_ZERO,
                    true => NEAR_ZERO.next_up(),
                    false => threshold.next_up(),
                };
                return Ok((Rule::Below(first_right), missing_left));
            }
        };
        self.spend(n_labels)?;
        let goes_left = |&code: &u32| match (code, missing) {
            (0, ZERO_IS_MISSING) => missing_left,
            _ => f64::from(code) <= threshold,
        };
        Ok((Rule::OneOf((0..n_labels as u32).filter(goes_left).collect()), missing_left))
    }

    fn set_rule(&mut self, bounds: &[usize], words: &[u32], set: usize) -> Parsed<Rule> {
        let start = entry(bounds, set, "cat_boundaries")?;
        let words = words.get(start..entry(bounds, set + 1, "cat_boundaries")?);
        let words = words.ok_or("its cat_boundaries lie outside its cat_threshold")?;
        self.spend(words.len().saturating_mul(32))?;
        let is_member = |&code: &u32| words[code as usize / 32] >> (code % 32) & 1 == 1;
        Ok(Rule::OneOf((0..(words.len() * 32) as u32).filter(is_member).collect()))
    }

    fn spend(&mut self, n_levels: usize) -> Parsed<()> {
        let left = self.levels_allowed.checked_sub(n_levels);
        self.levels_allowed = left.ok_or("its sets of levels are too large for the file")?;
        Ok(())
    }
}
