"""A model file or a Dataset that replaces another loses nothing, wherever it is stopped."""

import itertools
import os
import shutil
import sys

import numpy as np
import pytest
from support import run_python

import hornbeam as hb

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs owners and resource limits")

BLOCKS, MANIFEST = "hornbeam.blocks", "hornbeam.manifest"


def write(n_rows, folders):
    hb.Dataset(np.arange(n_rows)[:, None], np.arange(n_rows), directories=folders, overwrite=True)


def rows_in(folders):
    data = hb.Dataset.open(folders)
    hb.BoosterRegressor(n_estimators=1).fit(data)
    return data.n_rows


def names_in(folders):
    return sorted(path.name for folder in folders for path in folder.iterdir())


def test_a_replaced_model_keeps_its_owner_group_and_mode(tmp_path):
    path, model = tmp_path / "model", hb.BoosterRegressor(n_estimators=1).fit([[0], [1]], [0, 1])
    model.save(path)
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), max(os.getgroups(), default=-1))
    os.chown(path, *owner)
    path.chmod(0o640)
    old = path.stat()
    model.save(path)
    new = path.stat()
    assert (new.st_uid, new.st_gid, new.st_mode) == (old.st_uid, old.st_gid, old.st_mode)


@pytest.mark.parametrize("killed", [False, True])
def test_a_full_disk_or_a_killed_writer_leaves_the_old_dataset(killed, tmp_path):
    folders = [tmp_path / "a", tmp_path / "b"]
    write(10, folders)
    code = f"""
        import os, resource, signal, sys
        import numpy as np
        import hornbeam as hb

        X = np.random.default_rng(0).normal(size=(20_000, 10))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
        for _ in range(2):
            if os.fork() == 0:
                signal.signal(signal.SIGXFSZ, signal.SIG_DFL if {killed} else signal.SIG_IGN)
                try:
                    hb.Dataset(X, X[:, 0], directories=sys.argv[1:], overwrite=True)
                except OSError:
                    os._exit(7)
            print(os.waitstatus_to_exitcode(os.wait()[1]) == (-signal.SIGXFSZ if {killed} else 7))
    """
    assert run_python(code, *folders).split() == ["True"] * 2
    assert rows_in(folders) == 10
    # The second writer removed what the first had left.
    assert len(names_in(folders)) == 3 + 2 * killed
    write(20, folders)
    assert (rows_in(folders), names_in(folders)) == (20, [BLOCKS, BLOCKS, MANIFEST])


@pytest.mark.parametrize("n_steps", range(6))
@pytest.mark.parametrize("order", ["ab", "ba"])
def test_a_dataset_opens_after_each_step_of_an_overwrite(order, n_steps, tmp_path):
    folders, new = [tmp_path / name for name in order], [tmp_path / "new0", tmp_path / "new1"]
    write(10, [tmp_path / "a", tmp_path / "b"])
    write(20, new)
    staged = f"{BLOCKS}.{(new[0] / MANIFEST).read_bytes()[12:20][::-1].hex()}"

    def steps():
        for source, folder in zip(new, folders, strict=True):
            yield shutil.copy(source / BLOCKS, folder / staged)
        yield shutil.copy(new[0] / MANIFEST, folders[0])
        (folders[1] / MANIFEST).unlink(missing_ok=True)
        for folder in folders:
            yield (folder / staged).rename(folder / BLOCKS)

    list(itertools.islice(steps(), n_steps))
    assert rows_in(folders) == rows_in(folders[::-1]) == (10 if n_steps < 3 else 20)
    write(30, folders[::-1])
    assert (rows_in(folders), names_in(folders)) == (30, [BLOCKS, BLOCKS, MANIFEST])
