//! The document that XGBoost's `load_model` reads.

use std::collections::BTreeMap;

use hashbrown::HashMap;
use serde_json::{Value, json};

use super::thresholds::Narrowed;
use super::{TreeOutput, ubjson};
use crate::data::{Feature, FeatureKind, Labels, Schema, Zeros};
use crate::error::{Error, Result};
use crate::loss::Link;
use crate::model::import::{LabelType, LabelTypes};
use crate::model::{Combination, Model};
use crate::tree::{Node, Rule, Split, Tree};

/// XGBoost holds a code in a 32-bit real.
const MAX_CODE: i64 = (1 << 24) - 1;
/// Integer labels up to this are stored as their own codes, so that a plain column reads alike.
const MAX_SMALL_LABEL: i64 = 1023;
/// XGBoost's parent of a root.
const NO_PARENT: i64 = i32::MAX as i64;

#[derive(Clone, Copy)]
pub enum Encoding {
    Json,
    Ubjson,
}

/// How XGBoost will know a category's levels.
struct LevelCodes {
    /// For each level. The level that stands for all other codes has none.
    of_level: Vec<Option<u32>>,
    /// In order of code, where they are stored.
    labels: Option<Labels>,
    /// Whether a code of no level can reach the trees. With stored labels, XGBoost refuses it.
    is_open: bool,
}

struct Writer<'a> {
    model: &'a Model,
    thresholds: HashMap<u32, Narrowed>,
    codes: Vec<Option<LevelCodes>>,
}

/// With `allow_rounding`, thresholds that need more than 32 bits are rounded and not refused.
pub fn to_xgboost(
    model: &Model,
    label_types: &LabelTypes,
    encoding: Encoding,
    allow_rounding: bool,
) -> Result<Vec<u8>> {
    model.refuse_derived()?;
    let (objective, base_score) = objective(model)?;
    let schema = model.schema();
    let writer =
        Writer { model, thresholds: thresholds(model, allow_rounding)?, codes: codes(schema)? };
    let (n_outputs, trees) = (model.n_outputs(), writer.trees()?);
    let (n_classes, n_targets) =
        if model.link() == Link::Softmax { (n_outputs, 1) } else { (0, n_outputs) };
    let names = schema.features.iter().filter(|_| schema.named).map(|feature| &feature.name);
    let types = writer.codes.iter().map(|codes| if codes.is_some() { "c" } else { "float" });
    let mut document = json!({
        "version": [3, 4, 0],
        "learner": {
            "attributes": {},
            "feature_names": Value::from_iter(names.cloned()),
            "feature_types": Value::from_iter(types),
            "objective": objective,
            "learner_model_param": {
                "base_score": base_score,
                "boost_from_average": "0",
                "num_class": n_classes.to_string(),
                "num_feature": schema.features.len().to_string(),
                "num_target": n_targets.to_string(),
            },
            "gradient_booster": {"name": "gbtree", "model": {
                "cats": writer.stored_labels(label_types),
                "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": trees.len().to_string()},
                "iteration_indptr": Value::from_iter((0..=trees.len()).step_by(n_outputs)),
                "tree_info": Value::from_iter((0..trees.len()).map(|index| index % n_outputs)),
            }},
        },
    });
    // The macro would copy them.
    document["learner"]["gradient_booster"]["model"]["trees"] = trees.into();
    Ok(match encoding {
        Encoding::Json => document.to_string().into_bytes(),
        Encoding::Ubjson => {
            let mut bytes = Vec::new();
            ubjson::write(&document, &mut bytes);
            bytes
        }
    })
}

fn refusal(cause: impl std::fmt::Display) -> Error {
    Error::Value(format!("cannot export to XGBoost: {cause}. Use to_onnx."))
}

/// The objective, and the base score that adds nothing under it. The model's own base scores go
/// into its first trees, since XGBoost's versions read a list of them in different ways.
fn objective(model: &Model) -> Result<(Value, &'static str)> {
    if model.costs().is_some() {
        return Err(refusal("it has no loss matrix"));
    }
    if matches!(model.combination(), Combination::WeightedMedian(_)) {
        return Err(refusal("it cannot take a median of trees"));
    }
    match model.schema().conventions.zeros {
        Zeros::Missing => return Err(refusal("its files have no zero_as_missing")),
        Zeros::Marked(marker) => {
            return Err(refusal(format!("its files have no missing={marker}")));
        }
        Zeros::Plain | Zeros::AbsentAreMissing => {}
    }
    let mut splits = model.trees().iter().flat_map(Tree::splits);
    let with_other = splits.find_map(|split| {
        model.schema().features.get(split.feature as usize).filter(|f| f.other_level().is_some())
    });
    if let Some(Feature { name, .. }) = with_other {
        return Err(refusal(format!("it cannot tell a new id in '{name}' from a missing one")));
    }
    let plain = |name| json!({"name": name, "reg_loss_param": {"scale_pos_weight": "1"}});
    Ok(match model.link() {
        Link::Identity => (plain("reg:squarederror"), "0"),
        Link::Logistic | Link::OneAgainstRest | Link::Labels => (plain("binary:logistic"), "0.5"),
        Link::Logit => (plain("reg:logistic"), "0.5"),
        Link::Hinge => (json!({"name": "binary:hinge"}), "0"),
        Link::Log => {
            let settings = json!({"max_delta_step": "0.7"});
            (json!({"name": "count:poisson", "poisson_regression_param": settings}), "1")
        }
        Link::Softmax => {
            let settings = json!({"num_class": model.n_outputs().to_string()});
            (json!({"name": "multi:softprob", "softmax_multiclass_param": settings}), "0")
        }
        Link::Shares => return Err(refusal("it has no classifier whose leaves are class shares")),
        Link::Sorted => return Err(refusal("only some of its versions sort several quantiles")),
    })
}

fn thresholds(model: &Model, allow_rounding: bool) -> Result<HashMap<u32, Narrowed>> {
    let mut by_feature = BTreeMap::<_, Vec<_>>::new();
    for split in model.trees().iter().flat_map(Tree::splits) {
        if let Rule::Below(threshold) = split.rule {
            by_feature.entry(split.feature).or_default().push(threshold);
        }
    }
    let narrow = |(position, thresholds)| {
        let (feature, narrowed) =
            (&model.schema().features[position as usize], Narrowed::new(thresholds));
        match narrowed.too_fine(&feature.kind).filter(|_| !allow_rounding) {
            None => Ok((position, narrowed)),
            Some(threshold) => Err(Error::Value(format!(
                "cannot export to XGBoost: column '{}' is split at {threshold:?}, more finely than \
                 its 32-bit numbers can tell. Use to_onnx, shift or round the column before \
                 training, or pass allow_rounding=True.",
                feature.name
            ))),
        }
    };
    by_feature.into_iter().map(narrow).collect()
}

fn codes(schema: &Schema) -> Result<Vec<Option<LevelCodes>>> {
    let is_text = |kind: &FeatureKind| matches!(kind, FeatureKind::Category(Labels::Text(_)));
    let is_table = schema.named || schema.features.iter().any(|feature| is_text(&feature.kind));
    let codes = |(position, feature): (usize, &Feature)| {
        let FeatureKind::Category(labels) = &feature.kind else { return Ok(None) };
        let n_levels = labels.len();
        // XGBoost would refuse every label of a stored list that is empty, and pandas' empty list too.
        if n_levels == 0 {
            return Ok(Some(LevelCodes { of_level: Vec::new(), labels: None, is_open: true }));
        }
        if let Some(coding) = schema.conventions.coding(position) {
            let mut of_level = vec![None; n_levels];
            coding.levels.iter().for_each(|&(code, level)| of_level[level as usize] = Some(code));
            let order = coding.levels.iter().map(|&(_, level)| level as usize);
            let labels = coding.has_labels.then(|| labels.pick(order));
            return Ok(Some(LevelCodes { of_level, labels, is_open: !coding.has_labels }));
        }
        let most = if is_table { MAX_SMALL_LABEL } else { MAX_CODE };
        match labels {
            Labels::Integers(all) if all.iter().all(|label| (0..=most).contains(label)) => {
                let of_level = all.iter().map(|&label| Some(label as u32)).collect();
                let stored = 0..=all[n_levels - 1];
                let labels = is_table.then(|| Labels::Integers(stored.collect()));
                Ok(Some(LevelCodes { of_level, labels, is_open: true }))
            }
            _ if is_table => {
                let of_level = (0..n_levels as u32).map(Some).collect();
                Ok(Some(LevelCodes { of_level, labels: Some(labels.clone()), is_open: false }))
            }
            _ => Err(refusal(format!(
                "column '{}' has levels outside 0 to {MAX_CODE}, its range for a matrix",
                feature.name
            ))),
        }
    };
    schema.features.iter().enumerate().map(codes).collect()
}

/// The shortest digits that give this number. JSON has no infinity, but 1e39 rounds to it.
fn real(value: f32) -> Value {
    let digits: f64 = format!("{value:e}").parse().unwrap_or(0.0);
    if digits.is_nan() { 0.0 } else { digits.clamp(-1e39, 1e39) }.into()
}

impl Writer<'_> {
    /// Rounds of one tree for each output, filled up with empty trees.
    fn trees(&self) -> Result<Vec<Value>> {
        let model = self.model;
        let mut by_output = vec![Vec::new(); model.n_outputs()];
        model.output_trees().for_each(|output_tree| by_output[output_tree.total].push(output_tree));
        let n_rounds = by_output.iter().map(Vec::len).max().unwrap_or(0).max(1);
        let leaf = Node { split: None, rows: 1, cover: 1.0, impurity: 0.0 };
        let empty = Tree { nodes: vec![leaf], values: vec![0.0], first_output: 0 };
        let tree = |id: usize| {
            let (round, total) = (id / by_output.len(), id % by_output.len());
            let output_tree = by_output[total].get(round).copied();
            let output_tree = output_tree.unwrap_or(TreeOutput { tree: &empty, place: 0, total });
            let base = if round == 0 { model.base_scores()[total] } else { 0.0 };
            let values =
                (0..output_tree.tree.nodes.len()).map(|at| output_tree.value(at) / model.divisor());
            let values: Vec<_> = values.map(|value| (base + value) as f32).collect();
            if !values.iter().all(|value| value.is_finite()) {
                return Err(refusal("a leaf's value is too large for 32 bits"));
            }
            Ok(self.tree(id, &output_tree.tree.nodes, &values))
        };
        (0..n_rounds * by_output.len()).map(tree).collect()
    }

    /// XGBoost wants each right child just after the left, so a split that trades its children's
    /// sides renumbers them.
    fn tree(&self, id: usize, nodes: &[Node], values: &[f32]) -> Value {
        let mut columns = HashMap::<&str, Vec<Value>>::new();
        let mut push = |name, value: Value| columns.entry(name).or_default().push(value);
        let (mut order, mut categories) = (vec![(0, NO_PARENT)], Vec::new());
        for position in 0..nodes.len() {
            let (index, parent) = order[position];
            let (mut children, mut condition, mut default_left) = ([-1; 2], values[index], false);
            let (split, mut is_set) = (nodes[index].split.as_ref(), false);
            if let Some(split) = split {
                let (threshold, set, is_mirrored) = self.test(split);
                let sides = [is_mirrored, !is_mirrored].map(usize::from);
                children = [0, 1].map(|side| (order.len() + side) as i64);
                order.extend(sides.map(|side| (split.left as usize + side, position as i64)));
                (condition, is_set) = (threshold, !set.is_empty());
                default_left = split.missing_left != is_mirrored;
                if is_set {
                    push("categories_nodes", position.into());
                    push("categories_segments", categories.len().into());
                    push("categories_sizes", set.len().into());
                    categories.extend(set);
                }
            }
            push("parents", parent.into());
            push("left_children", children[0].into());
            push("right_children", children[1].into());
            push("split_indices", split.map_or(0, |split| split.feature).into());
            push("split_conditions", real(condition));
            push("split_type", u8::from(is_set).into());
            push("default_left", u8::from(default_left).into());
            push("loss_changes", real(split.map_or(0.0, |split| split.gain as f32)));
            push("sum_hessian", real(nodes[index].cover as f32));
            push("base_weights", real(values[index]));
        }
        let mut tree = json!({
            "id": id,
            "categories": categories,
            "categories_nodes": [],
            "categories_segments": [],
            "categories_sizes": [],
            "tree_param": {
                "num_deleted": "0",
                "num_feature": self.codes.len().to_string(),
                "num_nodes": nodes.len().to_string(),
                "size_leaf_vector": "1",
            },
        });
        columns.into_iter().for_each(|(name, column)| tree[name] = column.into());
        tree
    }

    /// A threshold, or else the codes that go right; and whether XGBoost's left is our right.
    /// Codes of no level go to XGBoost's left, as everything does if the set is empty.
    fn test(&self, split: &Split) -> (f32, Vec<u32>, bool) {
        let (Rule::OneOf(left), Some(codes)) = (&split.rule, &self.codes[split.feature as usize])
        else {
            let Rule::Below(threshold) = split.rule else { unreachable!("a set has a category") };
            return (self.thresholds[&split.feature].of(threshold), Vec::new(), false);
        };
        let coding = self.model.schema().conventions.coding(split.feature as usize);
        let unknown = coding.and_then(|coding| coding.other).map_or(f64::NAN, f64::from);
        let is_mirrored = !(codes.is_open && split.goes_left(unknown));
        let code = |level: u32| codes.of_level[level as usize];
        let mut set: Vec<_> = if is_mirrored {
            left.iter().copied().filter_map(code).collect()
        } else {
            let levels = 0..codes.of_level.len() as u32;
            levels.filter(|&level| !split.goes_left(level.into())).filter_map(code).collect()
        };
        set.sort_unstable();
        (f32::MAX, set, is_mirrored)
    }

    /// XGBoost looks labels up in the order of their bytes, taken as signed.
    fn stored_labels(&self, types: &LabelTypes) -> Value {
        let all = || self.codes.iter().map(|codes| codes.as_ref().and_then(|c| c.labels.as_ref()));
        if all().all(|labels| labels.is_none()) {
            return json!({"enc": [], "feature_segments": [], "sorted_idx": []});
        }
        let (mut columns, mut segments, mut sorted) = (Vec::new(), vec![0], Vec::new());
        for (labels, feature) in all().zip(&self.model.schema().features) {
            columns.push(match labels {
                None => json!({"offsets": [], "values": []}),
                Some(Labels::Integers(labels)) => {
                    sorted.extend(order(labels));
                    // A continued fit can have labels beyond the type of its last rows.
                    let holds_all =
                        |kind: &LabelType| labels.iter().all(|&x| kind.read(x) == Some(x));
                    let kind = types.get(&feature.name).and_then(|name| LabelType::named(name));
                    let kind = kind.filter(holds_all).unwrap_or(LabelType::INT64);
                    json!({"type": kind.tag, "values": labels})
                }
                Some(Labels::Text(labels)) => {
                    let signed: Vec<&[i8]> =
                        labels.iter().map(|label| bytemuck::cast_slice(label.as_bytes())).collect();
                    sorted.extend(order(&signed));
                    let mut offsets = vec![0];
                    signed
                        .iter()
                        .for_each(|label| offsets.push(offsets[offsets.len() - 1] + label.len()));
                    json!({"offsets": offsets, "values": signed.concat()})
                }
            });
            segments.push(sorted.len());
        }
        json!({"enc": columns, "feature_segments": segments, "sorted_idx": sorted})
    }
}

fn order<L: Ord>(labels: &[L]) -> Vec<usize> {
    let mut positions: Vec<_> = (0..labels.len()).collect();
    positions.sort_unstable_by_key(|&at| &labels[at]);
    positions
}
