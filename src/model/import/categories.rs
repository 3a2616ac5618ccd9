//! From the codes in another library's splits to our levels.

use std::collections::BTreeSet;

use super::Parsed;
use crate::data::{Coding, Conventions, Feature, FeatureKind, Labels, Schema, positional_name};
use crate::tree::{Rule, Tree};

/// What a file says of a category.
pub enum Category {
    /// The labels, in order of code.
    Labelled(Labels),
    /// Any code that no split names goes the way of a missing value.
    Codes,
    /// Any code that no split names is the level −1, which can go another way.
    CodesAndOther,
}

/// Makes the schema, and turns the codes in the trees' sets into its levels. `categories` is in
/// order of position.
pub fn settle(
    names: Option<Vec<String>>,
    n_features: usize,
    categories: Vec<(usize, Category)>,
    mut conventions: Conventions,
    trees: &mut [Tree],
) -> Parsed<Schema> {
    let named = names.is_some();
    let names = names.unwrap_or_else(|| (0..n_features).map(positional_name).collect());
    if names.len() != n_features {
        return Err(format!("it has {} names for {n_features} features", names.len()));
    }
    let mut features: Vec<_> =
        names.into_iter().map(|name| Feature::new(name, FeatureKind::Number)).collect();
    let mut used = hashbrown::HashMap::<_, BTreeSet<u32>>::new();
    for (feature, codes) in sets(trees) {
        used.entry(feature).or_default().extend(codes.iter());
    }
    for (position, category) in categories {
        let feature = features.get_mut(position).ok_or("a category is not among its features")?;
        let (labels, coding) = code(position, category, used.remove(&position).unwrap_or_default());
        feature.kind = FeatureKind::Category(labels);
        conventions.codings.push(coding);
    }
    for (feature, codes) in sets(trees) {
        let coding = conventions.coding(feature).ok_or("a number is split as a category")?;
        let mut levels: Vec<_> = codes.iter().filter_map(|&c| coding.level(c.into())).collect();
        levels.sort_unstable();
        levels.dedup();
        *codes = levels.into();
    }
    Ok(Schema { features, named, conventions })
}

fn sets(trees: &mut [Tree]) -> impl Iterator<Item = (usize, &mut Box<[u32]>)> {
    trees.iter_mut().flat_map(Tree::splits_mut).filter_map(|split| match &mut split.rule {
        Rule::OneOf(codes) => Some((split.feature as usize, codes)),
        Rule::Below(_) => None,
    })
}

fn code(feature: usize, category: Category, used: BTreeSet<u32>) -> (Labels, Coding) {
    let has_labels = matches!(category, Category::Labelled(_));
    let other = matches!(category, Category::CodesAndOther).then_some(0);
    let (labels, levels) = match category {
        Category::Labelled(Labels::Text(labels)) => sorted(labels, Labels::Text),
        Category::Labelled(Labels::Integers(labels)) => sorted(labels, Labels::Integers),
        Category::Codes | Category::CodesAndOther => {
            let labels = other.map(|_| -1).into_iter().chain(used.iter().map(|&code| code.into()));
            let levels = used.iter().copied().zip(u32::from(other.is_some())..);
            (Labels::Integers(labels.collect()), levels.collect())
        }
    };
    (labels, Coding { feature, levels, other, has_labels })
}

/// The labels in order, and each code's place among them.
fn sorted<L: Ord>(labels: Vec<L>, wrap: fn(Vec<L>) -> Labels) -> (Labels, Vec<(u32, u32)>) {
    let mut pairs: Vec<(L, u32)> = labels.into_iter().zip(0..).collect();
    pairs.sort_unstable();
    let mut levels: Vec<_> = pairs.iter().map(|pair| pair.1).zip(0..).collect();
    levels.sort_unstable();
    (wrap(pairs.into_iter().map(|pair| pair.0).collect()), levels)
}

/// Labels that are all text or all whole numbers, among which booleans count.
pub fn labels_of(values: &[serde_json::Value]) -> Option<Labels> {
    let whole = |value: &serde_json::Value| {
        let is_whole = |real: &f64| real.fract() == 0.0 && real.abs() < i64::MAX as f64;
        let from_real = value.as_f64().filter(is_whole).map(|real| real as i64);
        value.as_i64().or(from_real).or(value.as_bool().map(i64::from))
    };
    let text: Option<_> = values.iter().map(|value| value.as_str().map(str::to_owned)).collect();
    let integers = || values.iter().map(whole).collect::<Option<_>>().map(Labels::Integers);
    text.map(Labels::Text).or_else(integers)
}

pub fn unusable_labels(name: &str) -> String {
    format!(
        "the labels of category '{name}' are neither all text nor all whole numbers. Cast the \
         column to text, and train again"
    )
}
