"""The time limit and Ctrl-C, at each stage of a run."""

import signal
import threading
import time
from functools import cache

import numpy as np
import pytest
from contents import same
from simulate import GRAPH, problem

import bayesieve as bs
from bayesieve.inference.sampling import deadline, sample, stopping, strength
from bayesieve.inference.sampling.run import Run

pytestmark = pytest.mark.filterwarnings("ignore::bayesieve.BayesieveWarning")


@pytest.fixture
def model():
    model = bs.Linear(*problem()[:2], g="n")
    bs.sample(model, 20, tune=20)  # to load the kernels
    return model


@cache
def with_knowledge():
    model = bs.Linear(*problem()[:2], knowledge=bs.MRF(GRAPH))
    bs.sample(model, 20, tune=20)  # to load the kernels
    return model


@pytest.fixture
def endless_weighing(monkeypatch):
    model = with_knowledge()
    monkeypatch.setattr(strength, "_DRAWS", 10**9)
    return model


def test_a_limit_during_tuning_gives_a_warning_and_large_errors(model):
    began = time.monotonic()
    with pytest.warns(bs.BayesieveWarning, match="latest tuning draws"):
        post = bs.sample(model, tune=10**8, time_limit=0.5)
    assert time.monotonic() - began < 3
    assert post.info["stopped"] == "time_limit" and post.info["tune"] < 10**8
    assert post.summary()["mcse"].min() >= 0.5


def test_a_run_that_the_limit_cut_while_tuning_resumes(model, tmp_path):
    options = {"random_seed": 0, "tune": 400, "checkpoint": tmp_path / "run"}
    assert bs.sample(model, time_limit=1e-6, **options).info["tune"] < 400
    assert same(bs.sample(model, **options), bs.sample(model, random_seed=0, tune=400))


@pytest.mark.parametrize("cores", [1, 2])
def test_a_limit_during_the_weighing_is_an_error(endless_weighing, monkeypatch, cores):
    monkeypatch.setattr(sample, "_GRACE", 0.0)
    began = time.monotonic()
    with pytest.raises(bs.InputError, match="before the knowledge was weighed"):
        bs.sample(endless_weighing, time_limit=0.3, cores=cores)
    assert time.monotonic() - began < 2


def test_a_limit_during_the_search_is_an_error(model, monkeypatch):
    monkeypatch.setattr(sample, "_GRACE", 0.0)
    with pytest.raises(bs.InputError, match="before the search"):
        bs.sample(model, time_limit=1e-6)


@pytest.mark.parametrize("cores", [1, 2])
def test_ctrl_c_ends_the_weighing_and_its_threads(endless_weighing, cores):
    threading.Timer(0.7, signal.raise_signal, [signal.SIGINT]).start()
    began = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        bs.sample(endless_weighing, cores=cores)
    assert time.monotonic() - began < 0.7 + 1
    time.sleep(0.8)
    spent = time.process_time()
    time.sleep(0.3)
    assert time.process_time() - spent < 0.05


@pytest.mark.parametrize("stop", [KeyboardInterrupt, deadline.OutOfTime])
def test_a_stop_just_after_retuning_keeps_the_dropped_draws(model, monkeypatch, stop):
    first = bs.sample(model, precision=0.5, random_seed=0)
    extended = Run.extended

    def until_retuned(self, spread, count):
        if self.dropped and self.kept:
            raise stop
        return extended(self, spread, min(count, 3) if self.dropped else count)

    monkeypatch.setattr(stopping, "_RETUNED_FROM", 0)
    monkeypatch.setattr(Run, "extended", until_retuned)
    post = bs.sample(model, random_seed=0)
    assert post.info["draws"] == 503
    np.testing.assert_array_equal(post.draws.g[:500], first.draws.g[:500])
    np.testing.assert_array_equal(post.draws.sigma[:500], first.draws.sigma[:500])
    assert bs.compare(post, bs.exact(model))["z"].abs().max() < 4


def test_compilation_is_not_counted():
    from numba.core.compiler_lock import global_compiler_lock

    limit = deadline.Deadline(0.2)
    with global_compiler_lock:
        time.sleep(0.3)
    assert limit.left > 0
    time.sleep(0.2)
    assert limit.left < 0
