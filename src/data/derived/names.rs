//! What derived columns are called in reports and plots.

use hashbrown::HashMap;

use super::text::TextColumn;
use super::{Derived, Statistic, Term};
use crate::data::Schema;

/// A linear column is named after this many of its terms, the widest first.
const NAMED_TERMS: usize = 3;

impl Derived {
    /// A name for each column of a list. One that is taken gets a number after it. `labels` names
    /// the classes or targets, and may be empty.
    pub fn names(items: &[Self], schema: &Schema, labels: &[String]) -> Vec<String> {
        let mut uses: HashMap<_, _> = schema.features.iter().map(|f| (f.name.clone(), 1)).collect();
        let distinct = |(item, place): (&Self, usize)| {
            let mut name = item.name(place, schema, labels);
            while let Some(count) = uses.get_mut(&name) {
                *count += 1;
                name = format!("{name} #{count}");
            }
            uses.insert(name.clone(), 1);
            name
        };
        Self::columns(items).map(distinct).collect()
    }

    fn name(&self, place: usize, schema: &Schema, labels: &[String]) -> String {
        let name = |feature: usize| schema.features[feature].name.as_str();
        let label = |statistic| match statistic {
            Statistic::MeanOf(number) => match labels.get(number as usize) {
                Some(label) => format!("[{label}]"),
                None => format!("[{number}]"),
            },
            Statistic::Count | Statistic::Mean => String::new(),
        };
        match self {
            Self::Ratio(a, b, _) => format!("{} / {}", name(*a), name(*b)),
            Self::Product(a, b, _) => format!("{} * {}", name(*a), name(*b)),
            Self::Linear(terms, _) if terms[0].feature >= schema.columns().len() => {
                format!("linear score of {}", name(schema.owners()[terms[0].feature]))
            }
            Self::Difference(a, b, _) => format!("{} - {}", name(*a), name(*b)),
            Self::Calendar(feature, part, _) => format!("{} of {}", part.name(), name(*feature)),
            Self::Linear(terms, _) => {
                let mut terms: Vec<&Term> = terms.iter().collect();
                terms.sort_by(|a, b| b.reach().total_cmp(&a.reach()));
                let named = terms.iter().take(NAMED_TERMS).map(|term| name(term.feature));
                let more = (terms.len() > NAMED_TERMS).then_some("...");
                format!("linear({})", Vec::from_iter(named.chain(more)).join(", "))
            }
            Self::Lookup(lookup) => {
                let parts = lookup.space().parts().iter().map(|part| name(part.feature()));
                let key = match &Vec::from_iter(parts)[..] {
                    [only] => (*only).to_owned(),
                    several => format!("({})", several.join(", ")),
                };
                match lookup.statistics()[place] {
                    Statistic::Count => format!("count of {key}"),
                    mean => format!("mean target{} by {key}", label(mean)),
                }
            }
            Self::Text(text) => {
                let name = name(text.feature);
                match text.columns[place] {
                    TextColumn::Score(mean) => format!("text score{} of {name}", label(mean)),
                    TextColumn::Word(word) => {
                        format!("{name} has \"{}\"", text.vocabulary.spellings[word as usize])
                    }
                    TextColumn::Length => format!("length of {name}"),
                    TextColumn::FirstNumber => format!("first number in {name}"),
                }
            }
        }
    }
}
