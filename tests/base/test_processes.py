"""Forks, CPU limits, signals and full disks, each in a process of its own."""

import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal
from support import FAMILIES, Forked, finish, saved_bytes, scores, start_python
from support_pitfalls import BAGGINGS, LINEARS, RANKER

linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def also(*others):
    """A process is slow to start, so one of each kind stands for the estimators that share code."""
    return pytest.mark.parametrize("family", [*FAMILIES, *others], ids=lambda family: family.name)


LASSO, SGD = (next(f for f in LINEARS if f.name == name) for name in ("Lasso", "SGDRegressor"))


@posix
@also(BAGGINGS[0], RANKER, LASSO)
def test_a_forked_child_can_fit_and_predict(family):
    code = """
        import os, signal, sys, support, support_pitfalls
        family = support_pitfalls.family_named(sys.argv[1])
        X, y = family.numeric(rows=100_000)

        def fit_and_predict():
            return support.scores(family.plain(n_jobs=2).fit(X, y), X).tobytes()

        expected = fit_and_predict()
        if os.fork() == 0:
            signal.alarm(120)  # a child that hangs must not outlive the test
            os._exit(fit_and_predict() != expected)
        print(os.wait()[1])
    """
    assert Forked(code, family.name).last_line() == "0"


limits = pytest.mark.parametrize(
    ("setup", "n_jobs", "most"),
    [
        ("os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])", None, 1),
        ("os.environ['OMP_NUM_THREADS'] = '1'", None, 1),
        ("pass", 3, 3),
    ],
    ids=["affinity", "OMP_NUM_THREADS", "n_jobs"],
)


@linux
@limits
@also(RANKER)
def test_cpu_limits_set_the_thread_count(family, setup, n_jobs, most):
    code = f"""
        import os, pathlib, sys, time
        {setup}
        import support_pitfalls
        family = support_pitfalls.family_named(sys.argv[1])
        X, y = family.numeric(rows=100_000)

        def count(expected):
            # A thread takes its name when it first runs, which a busy machine may put off.
            for _ in range(200):
                threads = pathlib.Path("/proc/self/task").glob("*/comm")
                named = sum(path.read_text().startswith("hornbeam") for path in threads)
                if named >= expected:
                    break
                time.sleep(0.01)
            return named

        model = family.plain(n_jobs={n_jobs}).fit(X, y)
        fitting = count({most})
        model.predict(X)
        print(fitting, count(2 * {most}) - fitting)
    """
    # Predictions share a pool of their own.
    assert Forked(code, family.name).last_line().split() == [str(most)] * 2


@linux
@limits
def test_cpu_limits_hold_for_members_trials_and_folds(setup, n_jobs, most):
    code = f"""
        import os, pathlib, threading, time
        {setup}
        import support, hornbeam as hb
        X, y = support.BOOSTER_REGRESSOR.numeric(rows=2000, columns=40)

        # Folds come first, because the core's threads outlive a fit.
        hb.Lasso(n_jobs={n_jobs}).fit(X, y)
        threads = pathlib.Path("/proc/self/task").glob("*/comm")
        counts = [sum(path.read_text().startswith("hornbeam") for path in threads)]

        class Member(hb.LinearRegression):
            def fit(self, X, y):
                fitting.add(threading.get_ident())
                time.sleep(0.02)

        fitting = set()
        hb.BaggingRegressor(Member(), 8, n_jobs={n_jobs}).fit(X, y)
        counts.append(len(fitting))

        from hornbeam._booster.trainer import Trainer
        train, busy = Trainer.train, []

        def counted(trainer, *arguments, **named):
            busy.append(trainer.threads)
            counts[-1] = max(counts[-1], sum(busy))
            try:
                return train(trainer, *arguments, **named)
            finally:
                busy.remove(trainer.threads)

        Trainer.train = counted
        counts.append(0)
        hb.BoosterRegressor(learning_rate=1, n_jobs={n_jobs}).fit(X[:100, :2], y[:100])
        print(*counts)
    """
    folds, members, trials = map(int, Forked(code).last_line().split())
    assert folds <= most == members == trials


@linux
def test_a_cpu_quota_sets_the_thread_count():
    """Only root may set a quota, so the child gets made-up control groups in its own namespace."""
    unshare = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = "mount -t tmpfs none /sys/fs/cgroup"
    if not shutil.which("unshare") or subprocess.run([*unshare, mount]).returncode:
        pytest.skip("needs user namespaces")
    code = """
        import pathlib
        from hornbeam._base.threads import resolve_threads
        for line in pathlib.Path("/proc/self/cgroup").read_text().splitlines():
            group = line.split(":", 2)[2]
            for root in ("/sys/fs/cgroup", "/sys/fs/cgroup/cpu"):
                (folder := pathlib.Path(root + group)).mkdir(parents=True, exist_ok=True)
                (folder / "cgroup.controllers").write_text("cpu")
                (folder / "cpu.max").write_text("100000 100000")
                (folder / "cpu.cfs_quota_us").write_text("100000")
                (folder / "cpu.cfs_period_us").write_text("100000")
        print(resolve_threads(None))
    """
    wrapper = [*unshare, f'{mount} && exec "$@"', "sh"]
    assert finish(start_python(code, wrapper=wrapper)) == "1"


@posix
@pytest.mark.parametrize(
    ("family", "rows", "columns", "delay"),
    [(family, *size) for family in FAMILIES for size in ((1_000_000, 24, 0.1), (300_000, 4, 1))]
    + [(SGD, 20_000, 4, 0.2)],
    ids=lambda value: getattr(value, "name", value),
)
def test_ctrl_c_stops_a_fit_that_would_run_for_hours(family, tmp_path, rows, columns, delay):
    code = f"""
        import signal, sys, support_pitfalls
        signal.signal(signal.SIGINT, signal.default_int_handler)
        family = support_pitfalls.family_named(sys.argv[1])
        X, y = family.numeric({rows}, {columns})
        model = family.estimator(**family.endless_settings)
        try:
            print("fitting")
            model.fit(X, y)
        except KeyboardInterrupt:
            assert not model.__sklearn_is_fitted__()
            print(family.plain().fit(X[:500], y[:500]).predict(X[:9]).shape)
    """
    child = Forked(code, family.name, TMPDIR=str(tmp_path))
    child.next_line()
    time.sleep(delay)
    os.kill(child.process.pid, signal.SIGINT)
    assert child.last_line() == "(9,)"
    assert not any(tmp_path.iterdir())


@posix
def test_ctrl_c_stops_the_members_of_bagging_too():
    code = """
        import signal, threading, support, hornbeam as hb
        signal.signal(signal.SIGINT, signal.default_int_handler)
        family, ended = support.BOOSTER_REGRESSOR, threading.Semaphore(0)
        started = threading.Barrier(2, lambda: print("fitting"))

        class Member(family.estimator):
            def fit(self, X, y):
                started.wait()
                try:
                    super().fit(X, y)
                finally:
                    ended.release()

        model = hb.BaggingRegressor(Member(**family.endless_settings), 2, n_jobs=2)
        try:
            model.fit(*family.numeric(20_000))
        except KeyboardInterrupt:
            print(all(ended.acquire(timeout=30) for _ in range(2)))
    """
    child = Forked(code)
    child.next_line()
    os.kill(child.process.pid, signal.SIGINT)
    assert child.last_line() == "True"


@posix
def test_ctrl_c_stops_a_ranker_within_one_query():
    code = """
        import signal, numpy as np, hornbeam as hb
        signal.signal(signal.SIGINT, signal.default_int_handler)
        rows = np.arange(2_000_000)
        model = hb.BoosterRanker(n_estimators=1, lambdarank_num_pair_per_sample=len(rows))
        try:
            print("fitting")
            model.fit(rows[:, None] % 7, rows % 3, groups=0 * rows)
        except KeyboardInterrupt:
            print("stopped")
    """
    child = Forked(code)
    child.next_line()
    time.sleep(3)
    os.kill(child.process.pid, signal.SIGINT)
    assert child.last_line() == "stopped"


@posix
@also(BAGGINGS[0], LASSO)
@pytest.mark.parametrize("dies", [False, True], ids=["disk fills", "process dies"])
def test_a_failed_save_leaves_the_old_file_whole(family, tmp_path, dies):
    old = saved_bytes(family.exact().fit([[0], [1]], [0, 1]), tmp_path)
    code = f"""
        import os, resource, signal, sys, support_pitfalls
        family = support_pitfalls.family_named(sys.argv[1])
        model = family.plain().fit(*family.numeric())
        if os.fork() == 0:
            # Writing past the limit fails, or with the signal at its default, kills the writer.
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL if {dies} else signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
            try:
                model.save(sys.argv[2])
            except OSError:
                os._exit(7)
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    status = int(Forked(code, family.name, tmp_path / "bytes.hornbeam").last_line())
    assert status == (-signal.SIGXFSZ if dies else 7)
    assert (tmp_path / "bytes.hornbeam").read_bytes() == old
    assert dies or len(list(tmp_path.iterdir())) == 1


def test_python_threads_can_fit_at_once(family):
    table = family.table(5000)
    with ThreadPoolExecutor(4) as pool:
        outputs = list(
            pool.map(lambda _: scores(family.sampling().fit(table, "y"), table), range(4))
        )
    assert_array_equal(outputs, [scores(family.sampling().fit(table, "y"), table)] * 4)


@posix
def test_a_forked_child_can_describe_the_trees():
    code = """
        import os, signal
        import polars as pl
        import hornbeam as hb

        rows = range(300)
        table = pl.DataFrame({"x": rows, "shop": [f"s{row % 7}" for row in rows]})
        y = [row % 7 % 3 + (row > 200) for row in rows]
        kinds = [hb.BoosterRegressor, hb.RandomForestClassifier]
        models = [kind(n_estimators=3).fit(table, y) for kind in kinds]
        expected = [model.trees_to_frame() for model in models]
        table.group_by("shop").len()
        if os.fork() == 0:
            signal.alarm(60)
            frames = [model.trees_to_frame() for model in models]
            os._exit([frame.height for frame in frames] != list(map(len, expected)))
        print(os.wait()[1])
    """
    assert Forked(code).last_line() == "0"
