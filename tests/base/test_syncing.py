"""A file is on disk before it has its name, and its name is on disk when the call returns."""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from support import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs LD_PRELOAD and /proc")

BLOCKS, MANIFEST = "hornbeam.blocks", "hornbeam.manifest"

# Prints what each sync puts on disk: a file's name and size, or the inodes in a directory.
SPY = r"""
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

int fsync(int file) {
    char link[64], path[4096] = "";
    struct stat status;
    sprintf(link, "/proc/self/fd/%d", file);
    if (readlink(link, path, sizeof path - 1) < 0 || fstat(file, &status)) return -1;
    // Several threads may sync at once.
    flockfile(stdout);
    printf("%s\t%lu\t%ld", path, (unsigned long)status.st_ino, (long)status.st_size);
    DIR *directory = opendir(link);
    for (struct dirent *entry; directory && (entry = readdir(directory));)
        if (!fstatat(file, entry->d_name, &status, 0))
            printf("\t%s=%lu", entry->d_name, (unsigned long)status.st_ino);
    if (directory) closedir(directory);
    puts("");
    fflush(stdout);
    funlockfile(stdout);
    return ((int (*)(int))dlsym(RTLD_NEXT, "fsync"))(file);
}
"""

WRITES = """
    import sys
    import numpy as np
    import hornbeam as hb

    model, *folders = sys.argv[1:]
    for n_rows in 10, 20:
        X, y = np.arange(n_rows)[:, None], np.arange(n_rows)
        hb.BoosterRegressor(n_estimators=1).fit(X, y).save(f"{model}/new{n_rows}")
        hb.BoosterRegressor(n_estimators=1).fit(X, y).save(f"{model}/replaced")
        hb.Dataset(X, y, directories=folders, overwrite=True)
        print("next", flush=True)
"""


class Sync(NamedTuple):
    path: Path
    inode: int
    size: int
    entries: dict[str, int]

    @classmethod
    def read(cls, line):
        path, inode, size, *entries = line.split("\t")
        pairs = (entry.split("=") for entry in entries)
        return cls(Path(path), int(inode), int(size), {name: int(at) for name, at in pairs})


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """The folder, and the syncs of the second round of `WRITES`, in order."""
    root = tmp_path_factory.mktemp("syncs").resolve()
    spy, folders = root / "spy.so", [root / name for name in ("model", "a", "b")]
    build = ["cc", "-shared", "-fPIC", "-o", spy, "-x", "c", "-", "-ldl"]
    subprocess.run(build, input=SPY, text=True, check=True)
    folders[0].mkdir()
    lines = run_python(WRITES, *folders, LD_PRELOAD=str(spy)).splitlines()
    return root, [Sync.read(line) for line in lines[lines.index("next") + 1 : -1]]


def when_whole(path, syncs):
    """The first sync of all of this file's bytes, which must come before it has its name."""
    status = path.stat()
    whole = status.st_ino, status.st_size
    found = [at for at, sync in enumerate(syncs) if (sync.inode, sync.size) == whole]
    assert found and syncs[found[0]].path != path
    return found[0]


def when_named(path, syncs):
    """The first sync of the directory with this file under this name."""
    found = [
        at
        for at, sync in enumerate(syncs)
        if sync.path == path.parent and sync.entries.get(path.name) == path.stat().st_ino
    ]
    assert found
    return found[0]


@pytest.mark.parametrize("name", ["new20", "replaced"])
def test_save_syncs_the_file_and_then_its_directory(name, written):
    root, syncs = written
    path = root / "model" / name
    assert when_named(path, syncs) == when_whole(path, syncs) + 1


def test_a_new_dataset_is_on_disk_before_the_old_one_is_touched(written):
    root, syncs = written
    manifest = root / "a" / MANIFEST
    whole, published = when_whole(manifest, syncs), when_named(manifest, syncs)
    assert whole < published
    for blocks in root / "a" / BLOCKS, root / "b" / BLOCKS:
        listed = [sync for sync in syncs[:whole] if sync.path == blocks.parent]
        assert when_whole(blocks, syncs) < whole
        assert listed and blocks.stat().st_ino in listed[-1].entries.values()
        assert when_named(blocks, syncs) > published
