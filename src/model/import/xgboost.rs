//! The document that XGBoost's `save_model` writes.

use std::collections::BTreeSet;

use hashbrown::HashMap;
use serde::Deserialize;
use serde_json::Value;

use super::categories::{Category, labels_of, settle, unusable_labels};
use super::{
    Content, Foreign, LabelType, LabelTypes, Parsed, WIDE, as_regressor, assemble, document, entry,
    in_tree, number,
};
use crate::data::{Conventions, Labels, Zeros, boundary};
use crate::loss::Link;
use crate::model::Model;
use crate::tree::{Rule, Tree};

/// This version began to sort quantiles, and to measure pandas' labels in bytes.
const VERSION_3_4: [u32; 3] = [3, 4, 0];

#[derive(Deserialize)]
struct Document {
    learner: Learner,
    version: [u32; 3],
}

#[derive(Deserialize)]
struct Learner {
    #[serde(default)]
    attributes: Attributes,
    #[serde(default)]
    feature_names: Vec<String>,
    #[serde(default)]
    feature_types: Vec<String>,
    gradient_booster: Booster,
    learner_model_param: Parameters,
    objective: Objective,
}

#[derive(Default, Deserialize)]
struct Attributes {
    best_iteration: Option<String>,
    /// Before version 2: the trees of one output, up to the best round.
    best_ntree_limit: Option<String>,
    /// A JSON object, if an estimator wrote the file and not a `Booster`.
    scikit_learn: Option<String>,
}

#[derive(Deserialize)]
struct Parameters {
    base_score: String,
    num_class: String,
    num_feature: String,
    num_target: Option<String>,
}

#[derive(Deserialize)]
struct Objective {
    name: String,
}

/// Before version 3.4, a dart booster wraps a plain one and holds the weights itself.
#[derive(Deserialize)]
struct Booster {
    name: String,
    model: Option<Forest>,
    gbtree: Option<Box<Booster>>,
    weight_drop: Option<Vec<f32>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Forest {
    cats: Cats,
    gbtree_model_param: ForestParameters,
    iteration_indptr: Option<Vec<usize>>,
    tree_info: Vec<usize>,
    trees: Option<Vec<Arrays>>,
    weight_drop: Option<Vec<f32>>,
}

#[derive(Default, Deserialize)]
struct ForestParameters {
    num_parallel_tree: Option<String>,
}

#[derive(Default, Deserialize)]
struct Cats {
    enc: Vec<StoredLabels>,
}

/// Numbers or, with offsets, the bytes of text.
#[derive(Deserialize)]
struct StoredLabels {
    offsets: Option<Vec<usize>>,
    #[serde(rename = "type")]
    tag: Option<u8>,
    values: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arrays {
    tree_param: TreeParameters,
    left_children: Vec<i64>,
    right_children: Vec<i64>,
    split_indices: Vec<usize>,
    split_conditions: Vec<Option<f32>>,
    split_type: Vec<u8>,
    /// Booleans in old files, and then 0 or 1.
    default_left: Vec<Value>,
    loss_changes: Vec<Option<f32>>,
    sum_hessian: Vec<f32>,
    leaf_weights: Vec<f32>,
    categories: Vec<u32>,
    categories_nodes: Vec<i64>,
    categories_segments: Vec<usize>,
    categories_sizes: Vec<usize>,
}

#[derive(Default, Deserialize)]
struct TreeParameters {
    size_leaf_vector: String,
}

/// Reads JSON or UBJSON. `is_regressor` says that a regressor gave it, if the file does not.
///
/// By default it keeps the rounds that the file's writer predicts with: all for a `Booster`, and
/// those up to the best for an estimator. Nothing shows whether training went on after that round.
pub fn from_xgboost(
    bytes: &[u8],
    all_rounds: Option<bool>,
    is_regressor: bool,
) -> Parsed<(Model, LabelTypes)> {
    let Document { learner, version } = serde_json::from_value(document::parse(bytes)?)
        .map_err(|cause| format!("it is not what XGBoost's save_model writes: {cause}"))?;
    let parameters = &learner.learner_model_param;
    let n_features: usize = number(&parameters.num_feature, "num_feature")?;
    let n_targets = number(parameters.num_target.as_deref().unwrap_or("1"), "num_target")?;
    let n_outputs = number::<usize>(&parameters.num_class, "num_class")?.max(n_targets);
    if n_features > WIDE.max(bytes.len()) || n_outputs > bytes.len() {
        return Err(format!("{n_features} features and {n_outputs} outputs are too many"));
    }
    let forest = learner.gradient_booster.into_forest()?;
    let (attributes, objective) = (learner.attributes, learner.objective.name);
    let mut link = link_of(&objective, n_outputs, version)?;
    // Under multi:softmax even a regressor predicts classes.
    if (is_regressor || attributes.are_of_regressor()) && objective != "multi:softmax" {
        link = as_regressor(link)?;
    }
    let base_scores = base_scores(&parameters.base_score, link, n_outputs)?;
    let n_kept = match all_rounds.unwrap_or(attributes.scikit_learn.is_none()) {
        true => usize::MAX,
        false => forest.trees_up_to_best(&attributes, n_outputs)?,
    };
    let mut trees = forest.trees(n_kept)?;

    let names = Some(learner.feature_names).filter(|names| !names.is_empty());
    let (mut categories, mut label_types) = (Vec::new(), LabelTypes::new());
    for position in categorical(&learner.feature_types, &trees) {
        let name = names.as_ref().and_then(|names| names.get(position)).map_or("", String::as_str);
        let stored = forest.cats.enc.get(position).filter(|stored| !stored.values.is_empty());
        let labels = stored.map(|stored| stored.labels(name, version)).transpose()?;
        if let Some(kind) = stored.and_then(StoredLabels::kind).filter(|&k| k != LabelType::INT64) {
            label_types.insert(name.into(), kind.name.into());
        }
        categories.push((position, labels.map_or(Category::CodesAndOther, Category::Labelled)));
    }
    let conventions = Conventions { zeros: Zeros::AbsentAreMissing, ..Conventions::default() };
    let schema = settle(names, n_features, categories, conventions, &mut trees)?;
    let model = Model::new(schema.into(), link, base_scores, trees);
    Ok((model.map_err(|error| error.to_string())?, label_types))
}

/// The features that are declared categories, or are split by sets.
fn categorical(types: &[String], trees: &[Tree]) -> BTreeSet<usize> {
    let mut positions: BTreeSet<_> = (0..types.len()).filter(|&at| types[at] == "c").collect();
    let splits = trees.iter().flat_map(Tree::splits);
    let by_sets = splits.filter(|split| matches!(split.rule, Rule::OneOf(_)));
    positions.extend(by_sets.map(|split| split.feature as usize));
    positions
}

fn link_of(objective: &str, n_outputs: usize, version: [u32; 3]) -> Parsed<Link> {
    let is_single = n_outputs == 1;
    Ok(match objective {
        "reg:quantileerror" if !is_single && version >= VERSION_3_4 => Link::Sorted,
        "reg:squarederror"
        | "reg:linear"
        | "reg:squaredlogerror"
        | "reg:pseudohubererror"
        | "reg:absoluteerror"
        | "reg:quantileerror"
        | "binary:logitraw"
        | "rank:pairwise"
        | "rank:ndcg"
        | "rank:map" => Link::Identity,
        "reg:expectileerror" if is_single => Link::Identity,
        "binary:logistic" if is_single => Link::Logistic,
        "binary:logistic" => Link::Labels,
        "reg:logistic" => Link::Logit,
        "binary:hinge" if is_single => Link::Hinge,
        "multi:softprob" | "multi:softmax" => Link::Softmax,
        "count:poisson" | "reg:gamma" | "reg:tweedie" | "survival:cox" | "survival:aft" => {
            Link::Log
        }
        _ => {
            let outputs = if is_single { "" } else { " with several outputs" };
            return Err(format!("hornbeam has no link for the objective '{objective}'{outputs}"));
        }
    })
}

/// The file holds one number, or a list, on the scale of the predictions except for a softmax.
fn base_scores(text: &str, link: Link, n_outputs: usize) -> Parsed<Vec<f64>> {
    let score = |text| {
        let stored: f32 = number(text, "base_score")?;
        Ok(match link {
            Link::Softmax => stored.into(),
            // XGBoost's own 32-bit steps, which lose digits near 1.
            Link::Logistic | Link::Logit | Link::Labels => {
                -Link::Log.score_of((1.0 / stored - 1.0).into())
            }
            _ => link.score_of(stored.into()),
        })
    };
    let scores = text.trim_matches(['[', ']']).split(',').map(score).collect::<Parsed<Vec<_>>>()?;
    match scores[..] {
        [only] => Ok(vec![only; n_outputs]),
        _ if scores.len() == n_outputs => Ok(scores),
        _ => Err(format!("it has {} base scores for {n_outputs} outputs", scores.len())),
    }
}

impl Attributes {
    fn are_of_regressor(&self) -> bool {
        let record = self.scikit_learn.as_ref().map(|text| document::parse(text.as_bytes()));
        matches!(record, Some(Ok(record)) if record["_estimator_type"] == "regressor")
    }
}

impl Booster {
    fn into_forest(self) -> Parsed<Forest> {
        if !matches!(self.name.as_str(), "gbtree" | "dart") {
            return Err(format!("its booster is '{}', which is not made of trees", self.name));
        }
        let forest = self.model.or(self.gbtree.and_then(|inner| inner.model)).unwrap_or_default();
        Ok(Forest { weight_drop: self.weight_drop.or(forest.weight_drop), ..forest })
    }
}

impl Forest {
    fn trees(&self, n_kept: usize) -> Parsed<Vec<Tree>> {
        let all = self.trees.as_ref().ok_or("it has no list of trees")?;
        let weights = self.weight_drop.as_ref().filter(|weights| !weights.is_empty());
        let tree = |index, arrays: &Arrays| {
            let weight = weights.map_or(Ok(1.0), |weights| entry(weights, index, "weight_drop"))?;
            arrays.tree(entry(&self.tree_info, index, "tree_info")?, weight.into())
        };
        let kept = all.iter().take(n_kept).enumerate();
        kept.map(|(index, arrays)| tree(index, arrays).map_err(in_tree(index))).collect()
    }

    fn trees_up_to_best(&self, attributes: &Attributes, n_outputs: usize) -> Parsed<usize> {
        let Some(round) = &attributes.best_iteration else { return Ok(usize::MAX) };
        let n_rounds = number::<usize>(round, "best_iteration")?.saturating_add(1);
        if let Some(starts) = &self.iteration_indptr {
            return Ok(starts.get(n_rounds).copied().unwrap_or(usize::MAX));
        }
        let parallel = &self.gbtree_model_param.num_parallel_tree;
        let for_one_output = match (parallel, &attributes.best_ntree_limit) {
            (Some(count), _) => n_rounds.saturating_mul(number(count, "num_parallel_tree")?),
            // Before version 1.6, nothing else tells how many trees a round has.
            (None, Some(limit)) => number(limit, "best_ntree_limit")?,
            (None, None) => n_rounds,
        };
        Ok(for_one_output.saturating_mul(n_outputs))
    }
}

impl Arrays {
    fn tree(&self, first_output: usize, weight: f64) -> Parsed<Tree> {
        let width = number::<usize>(&self.tree_param.size_leaf_vector, "size_leaf_vector")?.max(1);
        let n_nodes = self.left_children.len();
        if width > 1 && self.sum_hessian.len() < n_nodes {
            return Err("its vector leaves are in the trial layout of XGBoost before 3.2".into());
        }
        let mut sets = self.sets()?;
        // Leaves that shared their values could make a tree far larger than its file.
        let mut unread = self.leaf_weights.len();
        assemble(n_nodes, first_output, |id| {
            let left = entry(&self.left_children, id, "left_children")?;
            let right = entry(&self.right_children, id, "right_children")?;
            let condition = entry(&self.split_conditions, id, "split_conditions")?;
            let condition = condition.unwrap_or(f32::NAN);
            let scaled = |&value: &f32| f64::from(value) * weight;
            let content = match left {
                -1 if width == 1 => Content::Leaf(vec![scaled(&condition)]),
                -1 => {
                    unread = unread.checked_sub(width).ok_or("it has too few leaf_weights")?;
                    let leaf = self.leaf_weights.chunks_exact(width).nth(right as usize);
                    Content::Leaf(leaf.ok_or("a leaf has no weights")?.iter().map(scaled).collect())
                }
                _ => self.fork(id as usize, [left, right], condition, sets.remove(&id))?,
            };
            let cover = entry(&self.sum_hessian, id, "sum_hessian")?.into();
            Ok(Foreign { content, rows: 0, cover })
        })
    }

    fn fork(
        &self,
        id: usize,
        [left, right]: [i64; 2],
        condition: f32,
        set: Option<&[u32]>,
    ) -> Parsed<Content> {
        let feature = entry(&self.split_indices, id, "split_indices")?;
        let gain = entry(&self.loss_changes, id, "loss_changes")?;
        let gain = gain.filter(|gain| gain.is_finite()).unwrap_or(0.0).into();
        let flag = self.default_left.get(id).ok_or("it has too few default_left")?;
        let default_left = *flag == true || *flag == 1;
        let (rule, missing_left, children) = match self.split_type.get(id) {
            // XGBoost's set goes right, and ours left.
            Some(1) => (Rule::OneOf(set.unwrap_or_default().into()), !default_left, [right, left]),
            Some(0) | None => (Rule::Below(boundary(condition)), default_left, [left, right]),
            Some(other) => return Err(format!("it has the unknown split_type {other}")),
        };
        Ok(Content::Fork { feature, rule, missing_left, gain, children })
    }

    /// The codes of each node that has some. They lie one set after another.
    fn sets(&self) -> Parsed<HashMap<i64, &[u32]>> {
        let (mut sets, mut rest) = (HashMap::new(), self.categories.as_slice());
        for (index, &node) in self.categories_nodes.iter().enumerate() {
            let start = entry(&self.categories_segments, index, "categories_segments")?;
            let size = entry(&self.categories_sizes, index, "categories_sizes")?;
            let is_next = start == self.categories.len() - rest.len();
            let set = rest.split_off(..size).filter(|_| is_next);
            sets.insert(node, set.ok_or("its categories do not match their segments")?);
        }
        Ok(sets)
    }
}

impl StoredLabels {
    fn kind(&self) -> Option<LabelType> {
        self.tag.and_then(LabelType::tagged)
    }

    fn labels(&self, name: &str, version: [u32; 3]) -> Parsed<Labels> {
        let Some(offsets) = &self.offsets else {
            let labels = match (labels_of(&self.values), self.kind()) {
                // UBJSON has no wide unsigned types, so XGBoost writes their bits as signed ones.
                (Some(Labels::Integers(stored)), Some(kind)) => {
                    let labels = stored.into_iter().map(|label| kind.read(label));
                    labels.collect::<Option<_>>().map(Labels::Integers)
                }
                (labels, _) => labels,
            };
            return labels.ok_or_else(|| unusable_labels(name));
        };
        let damaged = || format!("the labels of category '{name}' are damaged");
        let bytes = self.values.iter().map(|byte| byte.as_i64().map(|byte| byte as u8));
        let bytes: Vec<u8> = bytes.collect::<Option<_>>().ok_or_else(damaged)?;
        if version < VERSION_3_4 && !bytes.is_ascii() {
            return Err(format!(
                "category '{name}' has labels beyond ASCII, which XGBoost before 3.4 cuts short \
                 when it stores them. Train with a later XGBoost, or on codes"
            ));
        }
        let label = |span: &[usize]| String::from_utf8(bytes.get(span[0]..span[1])?.into()).ok();
        let labels = offsets.windows(2).map(label).collect::<Option<_>>();
        labels.map(Labels::Text).ok_or_else(damaged)
    }
}
