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

/// Also a warning, if labels went to the likeliest of several columns that they fit.
pub fn categories(
    names: &[String],
    infos: &str,
    tail: &str,
    category_columns: Option<&[String]>,
) -> Parsed<(BTreeMap<usize, Category>, Option<String>)> {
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
    let rival = category_columns.is_none().then(|| rival(&seen, &lists, &owners)).flatten();
    let doubt = rival.map(|(owner, rival)| {
        format!(
            "LightGBM's file does not say which columns were pandas categories. '{}' is taken for \
             one, but its labels also fit '{}', if that was an ordered category whose last labels \
             never occurred. Name them all in category_columns=.",
            names[owner], names[rival]
        )
    });
    let coded = (0..seen.len()).filter(|&at| seen[at].is_category);
    let mut categories: BTreeMap<_, _> = coded.map(|at| (at, Category::Codes)).collect();
    for (owner, list) in owners.into_iter().zip(&lists) {
        let labels = labels_of(list).ok_or_else(|| unusable_labels(&names[owner]))?;
        categories.insert(owner, Category::Labelled(labels));
    }
    Ok((categories, doubt))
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

/// The feature of each list, if the declared categories and the counts of labels agree on it.
fn only_owners(seen: &[Seen], lists: &[Vec<Value>]) -> Option<Vec<usize>> {
    // For these, being declared does not break a tie.
    let risky: Vec<_> = lists.iter().map(|labels| is_risky(labels)).collect();
    let by_declaration = cheapest_owners(seen, lists, |seen, _, _| usize::from(!seen.is_category))?;
    let by_counts = cheapest_owners(seen, lists, |seen, list, n_unseen| {
        2 * n_unseen + usize::from(!seen.is_category && !risky[list])
    })?;
    (by_declaration == by_counts).then_some(by_counts)
}

/// Labels on the wrong column would go unnoticed only if they are numbers, and not their own codes.
fn is_risky(labels: &[Value]) -> bool {
    labels.iter().enumerate().any(|(code, label)| !label.is_string() && *label != code)
}

/// The owner of a risky list, and a feature that owns it in another matching that fits the file.
fn rival(seen: &[Seen], lists: &[Vec<Value>], owners: &[usize]) -> Option<(usize, usize)> {
    let fits = |at: usize, list: usize| {
        // A constant or a flag fits every list, and most tables have one.
        let least = if seen[at].is_category { 0 } else { 3 };
        let counts = least..=lists[list].len();
        at == owners[list] || seen[at].least_labels.is_some_and(|count| counts.contains(&count))
    };
    // Every matching lies between the one that is furthest left and the one furthest right.
    let (mut from_left, mut from_right) = (0..seen.len(), 0..seen.len());
    let left = (0..lists.len()).map(|list| (list, from_left.find(|&at| fits(at, list))));
    let right = (0..lists.len()).rev().map(|list| (list, from_right.rfind(|&at| fits(at, list))));
    left.chain(right).find_map(|(list, at)| {
        let rival = at.filter(|&at| at != owners[list] && is_risky(&lists[list]))?;
        Some((owners[list], rival))
    })
}

/// The cheapest way to match the lists to features in order, unless two tie. `cost` takes a
/// feature, a list's position, and the number of its labels beyond the feature's highest code.
fn cheapest_owners(
    seen: &[Seen],
    lists: &[Vec<Value>],
    cost: impl Fn(&Seen, usize, usize) -> usize,
) -> Option<Vec<usize>> {
    if seen.len().saturating_mul(lists.len()) > MAX_PAIRS {
        return None;
    }
    // For each number of lists, matched to the features so far: the least cost, and if it is tied.
    let mut best: Vec<Option<(usize, bool)>> = vec![None; lists.len() + 1];
    best[0] = Some((0, false));
    let mut owns = vec![false; seen.len() * lists.len()];
    for (at, feature) in seen.iter().enumerate() {
        for (list, labels) in lists.iter().enumerate().rev() {
            let n_unseen = feature.least_labels.and_then(|least| labels.len().checked_sub(least));
            let (Some((before, is_tied)), Some(n_unseen)) = (best[list], n_unseen) else {
                continue;
            };
            let total = before + cost(feature, list, n_unseen);
            match &mut best[list + 1] {
                Some((least, _)) if *least < total => {}
                Some((least, is_tied)) if *least == total => *is_tied = true,
                slot => (*slot, owns[at * lists.len() + list]) = (Some((total, is_tied)), true),
            }
        }
    }
    best[lists.len()].filter(|&(_, is_tied)| !is_tied)?;
    let (mut owners, mut end) = (vec![0; lists.len()], seen.len());
    for (list, owner) in owners.iter_mut().enumerate().rev() {
        end = (0..end).rfind(|at| owns[at * lists.len() + list])?;
        *owner = end;
    }
    Some(owners)
}
