//! Which of a LightGBM model's features are categories, and with which labels.
//!
//! The file lists the labels of each pandas category, but not its column. An ordered category is
//! trained as a number, and a column of integers can be declared a category, so the lists are
//! matched to features by the codes that each feature held.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Parsed;
use super::categories::{Category, labels_of, unusable_labels};

/// The most pairs of a feature and a list that are tried.
const MAX_PAIRS: usize = 1 << 24;

/// What `feature_infos` says of a feature.
struct Seen {
    is_category: bool,
    /// The fewest labels that explain its values, if they can be codes at all.
    least_labels: Option<usize>,
}

pub fn categories(
    names: &[String],
    infos: &str,
    tail: &str,
    category_columns: Option<&[String]>,
) -> Parsed<BTreeMap<usize, Category>> {
    let line = |prefix| tail.lines().rev().find_map(|line| line.strip_prefix(prefix));
    let mut seen: Vec<_> = infos.split(' ').map(Seen::new).collect();
    if seen.len() != names.len() {
        return Err("its feature_infos do not match its feature_names".into());
    }
    // Only this tells of a category that was constant.
    let declared = line("[categorical_feature: ").unwrap_or("").trim_end_matches(']').split(',');
    for position in declared.filter_map(|word| word.parse::<usize>().ok()) {
        seen.get_mut(position).into_iter().for_each(|seen| seen.is_category = true);
    }
    let lists: Option<Vec<Vec<Value>>> =
        serde_json::from_str(line("pandas_categorical:").unwrap_or("null"))
            .map_err(|cause| format!("its pandas_categorical is damaged: {cause}"))?;
    let lists = lists.unwrap_or_default();
    let owners = match category_columns {
        Some(columns) => named_owners(names, columns, lists.len())?,
        None => only_owners(&seen, &lists).ok_or(
            "the file does not say which columns were pandas categories. Name them all in \
             category_columns=",
        )?,
    };
    let coded = (0..seen.len()).filter(|&at| seen[at].is_category);
    let mut categories: BTreeMap<_, _> = coded.map(|at| (at, Category::Codes)).collect();
    for (owner, list) in owners.into_iter().zip(&lists) {
        let labels = labels_of(list).ok_or_else(|| unusable_labels(&names[owner]))?;
        categories.insert(owner, Category::Labelled(labels));
    }
    Ok(categories)
}

impl Seen {
    /// `none` for a constant, `[low:high]` for a number, and codes between colons for a category.
    fn new(info: &str) -> Self {
        let is_range = info.starts_with('[');
        let mut ends = info.trim_matches(['[', ']']).split(':');
        let least_labels = ends.try_fold(0, |least: usize, word| match word {
            "none" | "-1" if !is_range => Some(least),
            _ => Some(least.max(word.parse::<u32>().ok()? as usize + 1)),
        });
        Self { is_category: !is_range && info != "none", least_labels }
    }
}

fn named_owners(names: &[String], columns: &[String], n_lists: usize) -> Parsed<Vec<usize>> {
    let position = |column: &String| {
        let found = names.iter().position(|name| *name == column.replace(' ', "_"));
        found.ok_or_else(|| format!("category_columns names '{column}', which the model lacks"))
    };
    let mut owners = columns.iter().map(position).collect::<Parsed<Vec<_>>>()?;
    owners.sort_unstable();
    owners.dedup();
    if owners.len() != n_lists {
        let n_named = owners.len();
        return Err(format!("category_columns names {n_named} of {n_lists} pandas categories"));
    }
    Ok(owners)
}

/// The feature of each list, if there is just one way to match them in order. Declared categories
/// are taken first: all of them if there are enough lists, and otherwise no other feature.
fn only_owners(seen: &[Seen], lists: &[Vec<Value>]) -> Option<Vec<usize>> {
    let n_declared = seen.iter().filter(|seen| seen.is_category).count();
    let can_own = |seen: &Seen, list: usize| {
        (seen.is_category || lists.len() > n_declared)
            && seen.least_labels.is_some_and(|least| least <= lists[list].len())
    };
    let can_skip = |seen: &Seen| !seen.is_category || lists.len() < n_declared;
    let width = lists.len() + 1;
    if seen.len().saturating_mul(lists.len()) > MAX_PAIRS {
        return None;
    }
    // The ways to match the first lists to the first features, by the numbers of each.
    let mut ways = vec![0u8; (seen.len() + 1) * width];
    ways[0] = 1;
    let by_owning = |ways: &[u8], at: usize, n_lists: usize| match n_lists.checked_sub(1) {
        Some(last) if can_own(&seen[at], last) => ways[at * width + last],
        _ => 0,
    };
    for (at, feature) in seen.iter().enumerate() {
        for n_lists in 0..width {
            let by_skipping = if can_skip(feature) { ways[at * width + n_lists] } else { 0 };
            ways[(at + 1) * width + n_lists] =
                by_skipping.saturating_add(by_owning(&ways, at, n_lists));
        }
    }
    if ways.last() != Some(&1) {
        return None;
    }
    let mut owners = Vec::new();
    for at in (0..seen.len()).rev() {
        if by_owning(&ways, at, lists.len() - owners.len()) == 1 {
            owners.push(at);
        }
    }
    owners.reverse();
    Some(owners)
}
