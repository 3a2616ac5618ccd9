from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hornbeam._base.link import Link

__version__: str
_Floats = NDArray[np.float64]

def simd_level() -> str: ...
def available_threads() -> int: ...

# Input

class Column:
    @staticmethod
    def from_numpy(values: NDArray[np.generic], present: bytes | None = None) -> Column: ...
    @staticmethod
    def from_arrow(values: object) -> Column: ...
    @staticmethod
    def from_dictionary(keys: NDArray[np.generic], strings: object) -> Column: ...

class SparseMatrix:
    def __init__(
        self,
        shape: tuple[int, int],
        by_row: bool,
        starts: NDArray[np.generic],
        indices: NDArray[np.generic],
        values: NDArray[np.generic],
    ) -> None: ...
    @property
    def has_duplicates(self) -> bool: ...

class Schema:
    def read_usual(self, rows: object) -> Table | None: ...
    def read_polars(self, frame: object, threads: int | None) -> Table | None: ...
    def read_row(self, values: Sequence[object]) -> Table: ...
    @property
    def names(self) -> list[str]: ...
    @property
    def named(self) -> bool: ...
    @property
    def underscored(self) -> bool: ...
    @property
    def missing(self) -> float | None: ...
    @property
    def unlabelled(self) -> list[int]: ...
    @property
    def kinds(self) -> list[str]: ...
    @property
    def n_levels(self) -> list[int | None]: ...
    @property
    def origins(self) -> dict[int, str]: ...
    @property
    def lists(self) -> dict[int, tuple[int, int]]: ...
    @property
    def width(self) -> int: ...
    def labels(
        self, feature: int, codes: Sequence[int] | None = None
    ) -> list[str] | list[int] | None: ...
    def known_texts(self, feature: int) -> list[str]: ...
    def other_level(self, feature: int) -> int | None: ...
    def __len__(self) -> int: ...

class Profile:
    """What all the rows show of their columns, each read as its type says."""

    @property
    def schema(self) -> Schema: ...
    @property
    def n_rows(self) -> int: ...
    @property
    def counts(self) -> list[tuple[int, NDArray[np.uint64]]]:
        """The position of each category, with the rows of each of its levels."""
    @property
    def empty(self) -> list[int]:
        """The other features that have no value in any row."""

class TextEvidence:
    """Whether a category's labels are quantities, or rare strings that share words."""

    FEWEST_ROWS: int
    def add(self, profile: Profile, feature: int) -> None:
        """Take in some of the labels, each with all its rows."""
    @property
    def is_of_text(self) -> bool: ...

class Revision:
    @staticmethod
    def parsed(values: _Floats, is_datetime: bool) -> Revision: ...
    @staticmethod
    def ids(kept: Sequence[int], has_other: bool) -> Revision: ...
    @staticmethod
    def free_text(kept: Sequence[int]) -> Revision: ...
    @staticmethod
    def ranked(order: Sequence[str] | Sequence[int]) -> Revision: ...
    @staticmethod
    def empty() -> Revision: ...

class Table:
    @staticmethod
    def learn(
        columns: NDArray[np.generic] | SparseMatrix | Sequence[Column],
        names: Sequence[str] | None,
        categorical: Sequence[int],
        threads: int,
        missing: float | None = None,
    ) -> Table: ...
    @staticmethod
    def conform(
        columns: NDArray[np.generic] | SparseMatrix | Sequence[Column],
        schema: Schema,
        threads: int | None,
    ) -> Table: ...
    @property
    def schema(self) -> Schema: ...
    @property
    def n_rows(self) -> int: ...
    @property
    def n_values(self) -> int: ...
    def profile(self, threads: int) -> Profile: ...
    def revised(self, revisions: Sequence[tuple[int, Revision]]) -> Table: ...
    def without_known_levels(self, most_levels: int) -> list[int]: ...
    def digest(self, threads: int) -> int: ...
    def values(self, feature: int, start: int = 0, stop: int = ...) -> _Floats: ...

# Models

class Model:
    @property
    def schema(self) -> Schema: ...
    @property
    def n_classes(self) -> int | None: ...
    @property
    def n_outputs(self) -> int: ...
    @property
    def n_trees(self) -> int: ...
    @property
    def trees_in_round(self) -> int: ...
    @property
    def n_nodes(self) -> int: ...
    @property
    def depth(self) -> int: ...
    def respond(self, raw: _Floats) -> _Floats: ...
    def widened(self, schema: Schema) -> Model: ...
    def with_trees(self, start: int, stop: int) -> Model: ...
    @property
    def base_scores(self) -> list[float]: ...
    def with_levels_for_ranks(self) -> Model | None: ...
    def with_thresholds_from(self, table: Table) -> Model: ...
    def trimmed(self) -> Model | None: ...
    def without_unused_categories(self) -> Model | None: ...
    def class_of(self, raw: Sequence[float]) -> int: ...
    def predict_raw(self, table: Table, threads: int | None) -> _Floats: ...
    def predict(self, table: Table, threads: int | None) -> _Floats: ...
    def predict_class(self, table: Table, threads: int | None) -> NDArray[np.uint32]: ...
    def apply(self, table: Table, threads: int | None) -> NDArray[np.int64]: ...
    def feature_importances(self) -> _Floats: ...
    def to_bytes(self, metadata: str) -> bytes: ...
    @staticmethod
    def from_bytes(bytes: bytes) -> tuple[Model, str]: ...

# An attachment is bytes, a Schema or a Model. Reading gives the format's version first.
def pack_file(metadata: str, attachments: list[Any]) -> bytes: ...
def save_file(path: str, metadata: str, attachments: list[Any]) -> None: ...
def unpack_file(bytes: bytes) -> tuple[int, str, list[Any]]: ...
def load_file(path: str) -> tuple[int, str, list[Any]]: ...
def node_table(model: Model, start: int, stop: int) -> dict[str, NDArray[Any]]: ...
def split_schema(model: Model, labels: list[str]) -> Schema: ...
def derived_sources(model: Model) -> list[int]: ...
def word_importances(model: Model) -> list[tuple[int, str, float, float, int | None]]: ...
def link_name(model: Model) -> Link: ...
def link_names() -> list[str]: ...
def trees_predict_alone(model: Model) -> bool: ...

class Stages:
    def __init__(self, model: Model, table: Table) -> None: ...
    def advance(self, n_trees: int, threads: int | None) -> None: ...
    def predict_raw(self) -> _Floats: ...
    def predict(self) -> _Floats: ...
    def predict_class(self) -> NDArray[np.uint32]: ...

# Explanations

def expected_values(model: Model, threads: int | None) -> list[float]: ...
def explain(model: Model, table: Table, pairs: bool, out: _Floats, threads: int | None) -> None: ...
def partial_dependence(
    model: Model,
    table: Table,
    held: Sequence[tuple[int, Sequence[float]]],
    offsets: _Floats | None,
    exposure: _Floats | None,
    threads: int | None,
) -> _Floats: ...
def feature_schema(schema: Schema, feature: int) -> Schema: ...

# Learners

_Rows = tuple[
    Table,
    _Floats | NDArray[np.uint16],
    _Floats | None,
    _Floats | None,
    _Floats | None,
    NDArray[np.uint32] | None,
    NDArray[np.uint32] | None,
    NDArray[np.uint32] | None,
    NDArray[np.uint32] | None,
    _Floats | None,
    _Floats | None,
]

def objectives() -> str: ...
def loss_properties(settings: str) -> str: ...
def logarithms(values: _Floats) -> _Floats: ...
def fit_adaboost(
    settings: str, training: _Rows, threads: int, report: Callable[[int, int], None] | None
) -> tuple[Model, list[float], list[float]]: ...
def fit_gradient_boosting(
    settings: str,
    training: _Rows,
    evaluation: Sequence[_Rows],
    threads: int,
    report: Callable[[int, int], None] | None,
) -> tuple[Model, list[float], list[list[float]]]: ...
def fit_decision_tree(
    settings: str,
    training: _Rows,
    folds: Sequence[tuple[NDArray[np.uint32] | None, NDArray[np.uint32], _Floats | None]],
    threads: int,
    report: Callable[[int, int], None] | None,
) -> tuple[Model, Model | None, float, dict[str, NDArray[Any]]]: ...
def prune_decision_tree(model: Model, cp: float) -> Model: ...

_Progress = tuple[int, list[list[list[float]]], int | None]

class Peers:
    def __init__(
        self,
        rank: int,
        size: int,
        send: Callable[[int, bytes], None],
        receive: Callable[[int], bytes],
    ) -> None: ...
    def gather(self, message: bytes) -> list[bytes]: ...

class DerivedCache:
    """Derived columns that were fitted to one set of training rows, for later fits on it."""

class Subset:
    """Copies of some rows of tables that have one schema."""

    def add(self, table: Table, rows: NDArray[np.uint32], threads: int) -> None: ...
    def to_bytes(self) -> bytes: ...
    def append_bytes(self, bytes: bytes) -> None: ...
    def take_table(self, schema: Schema) -> Table: ...

class Derivation:
    """Derived columns, fitted on a sample, for training rows that come a block at a time."""

    def __init__(
        self,
        settings: str,
        sample: _Rows,
        sample_rows: NDArray[np.uint64],
        slots: tuple[int, int] | None,
        counts_rows: bool,
        threads: int,
    ) -> None: ...
    @property
    def is_tallying(self) -> bool: ...
    def add(self, block: _Rows, slots: NDArray[np.uint8]) -> None: ...
    def finish(self, peers: Peers | None) -> None: ...
    def training_table(self, block: Table, first_row: int, slots: NDArray[np.uint8]) -> Table: ...
    def extend(self, table: Table) -> Table: ...
    def adapt(self, model: Model) -> Model: ...

def row_hashes(table: Table, features: Sequence[int], threads: int) -> NDArray[np.uint64]: ...
def fit_booster(
    settings: str,
    training: _Rows | Shards,
    evaluation: Sequence[_Rows | Shards],
    threads: int,
    report: Callable[[int, int], None] | None,
    objective: Callable[[_Floats], list[_Floats]] | None = None,
    metrics: Callable[[int, int, _Floats], float] | None = None,
    start: Model | None = None,
    progress: _Progress | None = None,
    watcher: object = None,
    memory_limit: int | None = None,
    spill_directory: str | None = None,
    peers: Peers | None = None,
    cache: DerivedCache | None = None,
    derivation: Derivation | None = None,
    known_scores: tuple[int, list[_Floats]] | None = None,
) -> tuple[Model, _Progress]: ...
def suggest_columns(
    settings: str,
    screening: str,
    training: _Rows,
    threads: int,
    report: Callable[[int, int], None] | None,
    objective: Callable[[_Floats], list[_Floats]] | None,
    cache: DerivedCache,
) -> str: ...
def evaluate_scores(
    settings: str,
    rows: _Rows,
    candidates: Sequence[_Floats],
    objective: Callable[[_Floats], list[_Floats]] | None,
    metrics: Callable[[int, int, _Floats], float],
) -> list[float]: ...
def is_time_zone(name: str) -> bool: ...
def staircase(steps: str, schema: Schema, link: str) -> Model: ...
def fine_bins(max_bin: int) -> int: ...
def find_repeats(
    rows: _Rows, ids: list[int] | None, threads: int | None
) -> tuple[
    Literal["cell", "record", "row"], list[int], NDArray[np.uint32] | None, _Floats | None
]: ...
def count_weighted(rows: _Rows | Shards, threads: int, peers: Peers | None) -> int: ...
def extremes(
    rows: _Rows | Shards, most: int, threads: int, peers: Peers | None
) -> list[list[tuple[float, int]]]: ...
def sample_rows(
    rows: _Rows | Shards, selection: str, threads: int, peers: Peers | None
) -> tuple[Table, NDArray[np.uint64], list[_Floats], list[float]]: ...
def typical_deviation(rows: _Rows | Shards, threads: int, peers: Peers | None) -> float: ...
def greater_is_better(metric: str) -> bool: ...
def baseline_hazard(
    scores: _Floats, targets: _Floats, weights: _Floats | None
) -> list[_Floats]: ...
def chances_above(distribution: str, errors: _Floats) -> _Floats: ...
def score_predictions(
    metric: str,
    predicted: _Floats,
    targets: _Floats | NDArray[np.uint16],
    weights: _Floats | None,
) -> float: ...
def score_lists(
    metric: str,
    scores: _Floats,
    labels: _Floats,
    weights: _Floats | None,
    groups: NDArray[np.uint32],
    threads: int,
) -> float: ...

# Rows beyond memory

class OtherBinsError(ValueError): ...

class PanicException(RuntimeError):
    """A bug in the core."""

class Spool:
    """Keeps batches of raw rows until their bins are known.

    Past `memory_bytes` they go to nameless files in `directories`, which are created if need be,
    or else in the system's temporary directory.
    """

    def __init__(self, directories: Sequence[str] | None, memory_bytes: int) -> None: ...
    def start_run(self, key: int) -> None:
        """Begin a partition. Rows pushed before the first call are the run of key 0."""
    def push(
        self,
        table: Table,
        targets: _Floats | NDArray[np.uint16],
        weights: _Floats | None,
        offsets: _Floats | None,
        threads: int,
    ) -> None:
        """Copy a batch, whose table was learned from that batch alone.

        Classes are provisional codes, the same throughout this spool. Targets and offsets of
        several columns are in Fortran order. The caller has checked their values.
        """
    def count_pages(self, threads: int, peers: Peers | None) -> list[int]:
        """For each feature, the pages that all peers' labels fill, or 0 if they fit in memory."""
    def page(
        self, feature: int, page: tuple[int, int], threads: int, peers: Peers | None
    ) -> Profile:
        """Of that feature alone, with the labels on one page of so many. All peers call this."""
    def keep_labels(self, feature: int, kept: Sequence[str] | Sequence[int], threads: int) -> None:
        """Of the labels on disk, keep these and one other, which takes the rows of the rest."""
    def keep_known(self, feature: int, reference: Shards, threads: int) -> None:
        """The same for the labels that `reference` tells from an unknown one."""
    def profile(self, threads: int, peers: Peers | None) -> Profile:
        """Of the rows of all peers, each of which calls this after its last batch."""
    def finish(
        self,
        *,
        max_bin: int,
        threads: int,
        class_codes: Sequence[int] | None,
        class_factors: Sequence[float] | None,
        reference: Shards | None,
        base: Shards | None,
        revisions: Sequence[tuple[int, Revision]],
        directories: Sequence[str] | None,
        temporary: bool,
        overwrite: bool,
        metadata: str,
        peers: Peers | None,
    ) -> Shards:
        """Bin the rows, which uses the spool up. All of `peers` call it, even those with no rows.

        The runs of all workers follow one another in order of key. `class_codes` gives the final
        code of each provisional one, and `class_factors` multiplies the weights, by final code.
        With `reference`, its schema, bins and `max_bin` are used. Without `directories` the shards
        stay in memory. With `temporary` they are nameless files, in `directories` or else in the
        system's temporary directory, and vanish with the object.
        """

class Shards:
    """Binned rows in checksummed blocks."""

    @staticmethod
    def open(directories: Sequence[str]) -> Shards: ...
    @staticmethod
    def check_vacant(directories: Sequence[str], overwrite: bool) -> None:
        """Raise what `Spool.finish` would about these directories, before a source is read."""
    @property
    def schema(self) -> Schema: ...
    @property
    def metadata(self) -> str: ...
    @property
    def max_bin(self) -> int: ...
    @property
    def n_rows(self) -> int:
        """This worker's rows."""
    @property
    def n_bytes(self) -> int:
        """The size of this worker's blocks as stored."""
    @property
    def digest(self) -> int:
        """A checksum of this worker's bins and blocks, to recognise the same rows."""
    def has_bins_of(self, other: Shards) -> bool:
        """Whether the two have one schema and the same bins, as an evaluation set must."""
    def with_classes(self, stored: Sequence[float], classes: Sequence[int]) -> Shards:
        """The same blocks, in which each stored value or class is read as that of `classes`."""
    def with_ranks(self, revisions: Sequence[tuple[int, Revision]]) -> Shards:
        """The same blocks, in which some categories are read as their ranks."""
    def capped(self, caps: str) -> Shards:
        """The same blocks, with their targets and weights read within these bounds."""
    @property
    def n_blocks(self) -> int: ...
    def block(self, index: int) -> tuple[int, Table, list[Any]]:
        """Its first row, values that stand for its bins, and its targets, weights and offsets."""
    def outcomes(self) -> tuple[_Floats, _Floats | None]:
        """This worker's targets or classes, one column after another, and its weights."""

# Forests and bagging

_HeldOut = tuple[Sequence[tuple[NDArray[np.uint32], _Floats]], _Floats, _Floats | None, int]

class ForestRecord:
    def __init__(self, bytes: bytes) -> None: ...
    def to_bytes(self) -> bytes: ...
    def predict_quantiles(
        self,
        model: Model,
        tree_weights: list[float],
        table: Table,
        levels: list[float],
        threads: int,
    ) -> _Floats: ...
    def permutation_rises(
        self, model: Model, scales: list[float], rows: _Rows, threads: int
    ) -> _Floats: ...

class Bootstrap:
    def __init__(
        self,
        sampling: str,
        n_rows: int,
        weights: _Floats | None,
        groups: NDArray[np.uint32] | None,
        observations: _Floats | None,
    ) -> None: ...
    @property
    def draw_weight(self) -> float: ...
    def weights(self, member: int) -> _Floats: ...
    def out_of_bag(self, member: int) -> NDArray[np.uint32]: ...
    def seed(self, member: int) -> int: ...

def fit_forest(
    settings: str,
    training: _Rows,
    units: tuple[NDArray[np.uint32] | None, _Floats | None],
    evaluation: _Rows | None,
    threads: int,
    report: Callable[[int, int], None] | None,
) -> tuple[Model, ForestRecord, _Floats, tuple[_Floats, _Floats] | None]: ...
def weigh_members(held_out: _HeldOut, weighting: str, threads: int) -> _Floats: ...
def score_members(
    held_out: _HeldOut, weights: list[float], threads: int
) -> tuple[_Floats, _Floats]: ...

# Import and export

def to_xgboost(model: Model, types: dict[str, str], path: str, rounding: bool) -> None: ...
def export_parts(model: Model) -> dict[str, Any]: ...
def write_file(path: str, bytes: bytes) -> None: ...
def from_xgboost(
    bytes: bytes, all_rounds: bool | None, is_regressor: bool
) -> tuple[Model, dict[str, str]]: ...
def from_lightgbm(
    bytes: bytes, columns: list[str] | None, is_regressor: bool
) -> tuple[Model, str | None]: ...

# The inner loops of linear models

_SparseLines = tuple[NDArray[np.uintp], NDArray[np.uint32], _Floats]
_Lines = _Floats | _SparseLines
_AnyFloats = NDArray[np.float32] | _Floats

class ActiveSet: ...

def dense_products(
    matrix: _AnyFloats, centres: _Floats, targets: _Floats | None, weights: _Floats | None
) -> _Floats: ...
def sparse_products(
    rows: _SparseLines,
    n_columns: int,
    targets: _Floats | None,
    weights: _Floats | None,
    threads: int | None,
) -> _Floats: ...
def sparse_rows(columns: _SparseLines, n_rows: int) -> _SparseLines: ...
def add_table_times(
    table: Table,
    features: list[int] | None,
    coefficients: _Floats,
    out: _Floats,
    threads: int | None,
) -> None: ...
def add_dense_times(
    matrix: _AnyFloats, coefficients: _Floats, out: _Floats, threads: int | None
) -> None: ...
def add_sparse_times(
    lines: tuple[NDArray[np.uintp], NDArray[np.uint32], _AnyFloats],
    by_row: bool,
    coefficients: _Floats,
    out: _Floats,
    threads: int | None,
) -> bool: ...
def descend(
    columns: _Lines | None,
    tasks: list[tuple[NDArray[np.uintp], _Floats, int, _Floats, _Floats | None, _Floats | None]],
    active_sets: list[ActiveSet],
    threads: int | None,
) -> list[tuple[_Floats, int, list[float]]]: ...
def gradient_pass(
    examples: tuple[_Lines, _Floats, _Floats],
    classifies: bool,
    parameters: _Floats,
    order: NDArray[np.uintp],
    batch_size: int,
    learning_rate: float,
) -> _Floats: ...
