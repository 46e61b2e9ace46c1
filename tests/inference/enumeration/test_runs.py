"""Cores, clusters and checkpoints change nothing in the result."""

import os
import signal
import subprocess
import sys
from functools import cache

import networkx as nx
import numpy as np
import pytest
from contents import contents
from numpy.testing import assert_equal

import bayesieve as bs
from bayesieve.inference.enumeration import exact, integrals, runner, shards


def model_of(kind):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((50, 21))
    y, site = X[:, 0] + X[:, 1] + rng.standard_normal(50), np.resize(list("abc"), 50)
    if kind == "linear":
        return bs.Linear(X, y, knowledge=bs.MRF(nx.path_graph(21)), g="n")
    if kind == "grouped":
        return bs.Linear(X[:, :8], y, groups=site, g="zellner-siow")
    return bs.ProbitMixed(X[:, :7], y > 0, site, prior=bs.Uniform(max_size=3))


def fit(kind, **options):
    return bs.exact(model_of(kind), precision=2e-3, **options)


@cache
def unbroken(kind):
    return contents(fit(kind))


@pytest.fixture(autouse=True, scope="module")
def small_tasks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shards, "TASK_BLOCKS", 2)
        yield


KINDS = ["linear", "grouped", "probit"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.quick("grouped")
def test_two_cores_give_the_same_bits(kind):
    assert_equal(contents(fit(kind, cores=2)), unbroken(kind))


def test_second_passes_on_two_cores_give_the_same_bits():
    one, two = (fit("linear", cores=cores) for cores in (1, 2))
    assert one.summary().equals(two.summary())


def counting(monkeypatch, kind, on_call):
    """Call `on_call` with the number of each task, just before the task is run."""
    module, name = (exact, "run_shards") if kind == "linear" else (integrals, "_integrate")
    original, calls = getattr(module, name), []

    def counted(*arguments):
        calls.append(None)
        on_call(len(calls))
        return original(*arguments)

    monkeypatch.setattr(module, name, counted)
    return calls


@pytest.mark.parametrize(("kind", "at"), [("linear", 4), ("grouped", 2), ("probit", 3)])
def test_ctrl_c_keeps_the_work_and_the_resumed_run_is_the_unbroken_one(
    monkeypatch, tmp_path, kind, at
):
    expected = unbroken(kind)

    def interrupt(number):
        if number == at:
            raise KeyboardInterrupt

    calls = counting(monkeypatch, kind, interrupt)
    with pytest.raises(KeyboardInterrupt):
        fit(kind, checkpoint=tmp_path / "run")
    assert_equal(contents(fit(kind, checkpoint=tmp_path / "run")), expected)
    broken = len(calls)
    assert_equal(contents(fit(kind, checkpoint=tmp_path / "run")), expected)
    assert len(calls) == broken, "a finished run is not repeated"
    fit(kind)
    assert len(calls) - broken == broken - 1, "only the interrupted task is run twice"


KILLED = """
import os, signal, sys
sys.path[:] = {path!r}
from inference.enumeration.test_runs import counting, fit, pytest, runner, shards
shards.TASK_BLOCKS, runner.SAVE_EVERY = 2, 0
counting(pytest.MonkeyPatch(), "linear", lambda n: n == 6 and os.kill(os.getpid(), signal.SIGKILL))
fit("linear", checkpoint={file!r})
"""


def test_a_killed_process_is_resumed(monkeypatch, tmp_path):
    expected, script = unbroken("linear"), KILLED.format(path=sys.path, file=str(tmp_path / "run"))
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    calls = counting(monkeypatch, "linear", lambda number: None)
    assert_equal(contents(fit("linear", checkpoint=tmp_path / "run")), expected)
    assert len(calls) == 8 - 5


def test_the_checkpoint_of_another_model_is_refused_and_kept(tmp_path):
    fit("grouped", checkpoint=tmp_path / "run")
    before = (tmp_path / "run").read_bytes()
    with pytest.raises(bs.InputError, match="not a checkpoint of this"):
        bs.exact(model_of("grouped").replace(g=3), checkpoint=tmp_path / "run")
    assert (tmp_path / "run").read_bytes() == before


@pytest.fixture(scope="module")
def client():
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.parametrize("kind", ["linear", "probit"])
@pytest.mark.quick("linear")
def test_a_dask_cluster_gives_the_same_bits(client, kind):
    assert_equal(contents(fit(kind, client=client)), unbroken(kind))


def test_a_worker_killed_on_the_way_changes_nothing(client, monkeypatch, tmp_path):
    expected, original, flag = unbroken("linear"), exact.run_shards, tmp_path / "killed"

    def dying(shared, numbers):
        if 12 in numbers and not flag.exists():
            flag.touch()
            os.kill(os.getpid(), signal.SIGKILL)  # this test's own worker
        return original(shared, numbers)

    monkeypatch.setattr(exact, "run_shards", dying)
    assert_equal(contents(fit("linear", client=client)), expected)
    assert flag.exists()


@pytest.mark.parametrize("wanted", [True, False])
def test_a_long_run_shows_its_progress(monkeypatch, capsys, wanted):
    monkeypatch.setattr(runner, "SHOW_AFTER", 0)
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    fit("linear", progressbar=wanted)
    assert ("Enumerating" in capsys.readouterr().err) == wanted
