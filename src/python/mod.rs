//! The private extension module `hornbeam._core`. No Python type appears outside this folder.

mod adaboost;
mod arrow;
mod blocks;
mod booster;
mod columns;
mod convert;
mod decision_tree;
mod ensemble;
mod errors;
mod examples;
mod file;
mod forest;
mod gradient_boosting;
mod job;
mod linear;
mod lists;
mod losses;
mod metrics;
mod model;
mod nodes;
mod numpy;
mod peers;
mod reader;
mod revision;
mod settings;
mod shap;
mod shards;
mod span;
mod spool;
mod stages;
mod survival;
mod table;
mod training_rows;
mod watcher;

// The shared pools are locked only under the GIL, which is what makes a fork safe.
#[pyo3::pymodule(gil_used = true)]
mod _core {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::{
        adaboost::fit_adaboost,
        blocks::{PyDerivation, PySubset, row_hashes},
        booster::{
            PyCache, evaluate_scores, fine_bins, fit_booster, is_time_zone, staircase,
            suggest_columns, typical_deviation,
        },
        columns::{PyColumn, PySparseMatrix},
        convert::{export_parts, from_lightgbm, from_xgboost, to_xgboost, write_file},
        decision_tree::{fit_decision_tree, prune_decision_tree},
        ensemble::{PyBootstrap, score_members, weigh_members},
        file::{load_file, pack_file, save_file, unpack_file},
        forest::{PyRecord, fit_forest},
        gradient_boosting::fit_gradient_boosting,
        linear::products::{
            add_dense_times, add_sparse_times, add_table_times, dense_products, sparse_products,
            sparse_rows,
        },
        linear::{PyActiveSet, descend, gradient_pass},
        losses::{logarithms, loss_properties, objectives},
        metrics::{greater_is_better, score_lists, score_predictions},
        model::PyModel,
        nodes::{
            derived_sources, link_name, link_names, node_table, split_schema, trees_predict_alone,
            word_importances,
        },
        peers::PyPeers,
        revision::{PyProfile, PyRevision, PyTextEvidence},
        shap::{expected_values, explain, feature_schema, partial_dependence},
        shards::PyShards,
        spool::PySpool,
        stages::PyStages,
        survival::{baseline_hazard, chances_above},
        table::{PySchema, PyTable},
        training_rows::{count_weighted, extremes, find_repeats, sample_rows},
    };

    /// The instruction set in use: "avx512", "avx2" or "portable".
    #[pyfunction]
    fn simd_level() -> PyResult<&'static str> {
        Ok(crate::kernels::level_name()?)
    }

    #[pyfunction]
    fn available_threads() -> usize {
        crate::runtime::available_threads()
    }

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        // A misspelt level fails the import rather than passing unnoticed.
        simd_level()?;
        module.add("__version__", env!("CARGO_PKG_VERSION"))?;
        super::errors::register(module)
    }
}
