"""The same bytes on any number of threads and any instruction set."""

import json

import pytest
from support import run_python

CODE = """
    import hashlib, json, pathlib, sys, support
    import numpy as np, hornbeam as hb
    from hornbeam import _core

    def digest(family, n_classes, threads):
        table = family.table(130_000, n_classes=n_classes)
        train, held = table[:120_000], table[120_000:]
        weights = train["a"].abs() + 0.5 if n_classes == 3 else None
        arguments = {"eval_set": [held]} if family in support.BOOSTERS else {}
        model = family.sampling(n_jobs=threads).fit(train, "y", weights, **arguments)
        tuned = family.estimator(n_jobs=threads, **family.sampling_settings).fit(table[:500], "y")
        parts = [support.saved_bytes(each, pathlib.Path(sys.argv[1])) for each in (model, tuned)]
        parts.append(support.scores(model, table).tobytes())
        return [hashlib.sha256(part).hexdigest() for part in parts]

    digests = {
        f"{family.name} {n_classes}": digest(family, n_classes, int(sys.argv[2]))
        for family in support.FAMILIES
        for n_classes in (2, 3)
    }
    for name, mode in support.MODES.items():
        table = mode.table(40_000)
        model = mode.booster(n_estimators=3, n_jobs=int(sys.argv[2]))
        mode.fit(model, table[:36_000], eval_set=[table[36_000:]])
        mode.fit(model, table[2_000:], init_model=model)
        saved = support.saved_bytes(model, pathlib.Path(sys.argv[1]))
        digests[name] = hashlib.sha256(saved + model.predict(table).tobytes()).hexdigest()
    # Many levels and numbers, so that every kind of derived column is weighed.
    X, y = support.BOOSTER_REGRESSOR.numeric(1500)
    table = support.BOOSTER_REGRESSOR.table(1500).with_columns(c=X[:, 0], d=X[:, 1])
    table = table.with_columns(
        shop=(np.arange(1500) % 300).astype(str), y=(table["y"] + y).abs()
    )
    for name in ("groups", "time", "sample_weight", "exposure"):
        model = hb.BoosterRegressor(objective="poisson", learning_rate=0.2, n_jobs=int(sys.argv[2]))
        model.fit(table, "y", **{name: np.arange(1500) % 400 + 1.5})
        saved = support.saved_bytes(model, pathlib.Path(sys.argv[1]))
        digests[name] = hashlib.sha256(saved).hexdigest()
    print(json.dumps([_core.simd_level(), digests]))
"""


def run(folder, threads, level):
    return json.loads(run_python(CODE, folder, threads, HORNBEAM_SIMD=level))


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    level, digests = run(tmp_path_factory.mktemp("reference"), 1, "portable")
    assert level == "portable"
    return digests


@pytest.mark.parametrize(
    ("level", "threads"),
    [("portable", 2), ("portable", 7), *((s, n) for s in ("avx2", "avx512") for n in (1, 2, 7))],
)
def test_models_and_predictions_are_identical(reference, tmp_path, level, threads):
    code = "from hornbeam import _core; print(_core.simd_level())"
    if run_python(code, HORNBEAM_SIMD=level) != level:
        pytest.skip(f"this processor has no {level}")
    assert run(tmp_path, threads, level) == [level, reference]
