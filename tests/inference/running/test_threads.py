"""Work on several threads leaves the process's warnings and BLAS as they were."""

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import bayesieve as bs
from bayesieve.inference import engines
from bayesieve.inference.running.workers import workers
from bayesieve.models.checks import held_warnings, warn

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(30, 3)), RNG.normal(size=30)
WAIT = 60


def overlapping(work):
    """Run `work(pause)` on two threads, so that the first one in is also the first one out."""
    first_in, second_in, first_out = (threading.Event() for _ in range(3))

    def pause(arrived, until):
        arrived.set()
        assert until.wait(WAIT)

    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(work, lambda: pause(first_in, second_in))
        assert first_in.wait(WAIT)
        second = pool.submit(work, lambda: pause(second_in, first_out))
        first.result()
        first_out.set()
        second.result()


def test_folds_on_threads_leave_later_warnings_on(monkeypatch):
    fit, local = engines.fit, threading.local()

    def paused_fit(*arguments):
        local.folds += 1
        if local.folds == 2:
            local.pause()
        return fit(*arguments)

    def validate(pause):
        local.pause, local.folds = pause, 0
        bs.cross_validate(bs.Linear(X, Y), 2, random_seed=0, progressbar=False)

    monkeypatch.setattr(engines, "fit", paused_fit)
    with warnings.catch_warnings(record=True, action="always") as caught:
        overlapping(validate)
        bs.Linear(np.column_stack([X, np.ones(30)]), Y)
    assert any("constant" in str(warning.message) for warning in caught)


def test_only_the_thread_that_asked_holds_its_warnings_back():
    with (
        pytest.warns(bs.BayesieveWarning) as caught,
        ThreadPoolExecutor(1) as pool,
        held_warnings() as held,
    ):
        warn(["here"])
        pool.submit(warn, ["there"]).result()
    assert held == ["here"] and [str(warning.message) for warning in caught] == ["there"]


def test_fits_on_threads_give_blas_its_threads_back():
    def work(pause):
        with workers(None, 1):
            pause()

    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        overlapping(work)
        assert threadpool_info() == before


def test_a_report_swaps_no_warning_filters_and_is_silent_about_glyphs(monkeypatch, tmp_path):
    post = bs.exact(bs.Linear(pd.DataFrame(X, columns=["基因", "b", "c"]), Y), progressbar=False)
    plot, seen = bs.plots.inclusion, []

    def watched(*arguments, **options):
        seen.append(warnings.filters)
        return plot(*arguments, **options)

    monkeypatch.setattr(bs.plots, "inclusion", watched)
    with warnings.catch_warnings(record=True, action="always") as caught:
        bs.write_report(post, tmp_path / "report.html")
        assert seen[0] is warnings.filters
    assert not [warning for warning in caught if "Glyph" in str(warning.message)]
