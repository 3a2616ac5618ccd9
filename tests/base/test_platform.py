"""A short test of what differs between systems: threads, files and their errors.

Each wheel runs it, with no optional package installed.
"""

import pytest
from numpy.testing import assert_array_equal
from support import BOOSTER_REGRESSOR, saved_bytes, scores

import hornbeam as hb


def test_threads_give_one_model_that_is_saved_over_another(family, tmp_path):
    table = family.table(2000)
    one, three = (family.sampling(n_jobs=n_jobs).fit(table, "y") for n_jobs in (1, 3))
    assert saved_bytes(one, tmp_path) == saved_bytes(three, tmp_path)
    assert_array_equal(scores(hb.load(tmp_path / "bytes.hornbeam"), table), scores(one, table))


def test_shards_and_nameless_files_give_the_model_of_the_table(tmp_path):
    table, folders = BOOSTER_REGRESSOR.table(10_000), [tmp_path / "年", tmp_path / "a b"]
    expected = BOOSTER_REGRESSOR.plain().fit(table, "y").predict(table)
    hb.Dataset(table[:100], "y", directories=folders)
    hb.Dataset(table, "y", directories=folders, overwrite=True)
    small = BOOSTER_REGRESSOR.plain(memory_limit="20kB")
    assert_array_equal(small.fit(hb.Dataset.open(folders)).predict(table), expected)
    assert_array_equal(small.fit(table.iter_slices(3000), "y").predict(table), expected)


def test_a_missing_folder_is_the_usual_error(tmp_path):
    model = BOOSTER_REGRESSOR.exact().fit([[0], [1]], [0, 1])
    for call in (model.save, hb.load):
        with pytest.raises(FileNotFoundError, match="absent"):
            call(tmp_path / "absent" / "model")
