"""A checkpoint belongs to one job. One that is damaged, or cannot be written, loses no work."""

import errno
import inspect
import os
import resource
from contextlib import contextmanager
from functools import partial

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import bayesieve as bs
from bayesieve.inference.running.checkpoint import Checkpoint

RNG = np.random.default_rng(0)
MODEL = bs.Linear(RNG.normal(size=(60, 5)), RNG.normal(size=60))


@pytest.fixture(params=["exact", "sample"])
def fit(request):
    if request.param == "exact":
        return partial(bs.exact, MODEL, progressbar=False)
    return partial(bs.sample, MODEL, 500, cores=1, random_seed=1, progressbar=False)


@contextmanager
def full_disk():
    """No file can grow past 100 bytes."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_disk_gives_the_result_with_a_warning_that_stays(fit, tmp_path):
    expected = fit()
    with pytest.warns(bs.BayesieveWarning, match="could not be written"), full_disk():
        post = fit(checkpoint=tmp_path / "run")
    assert post.pip.equals(expected.pip) and not list(tmp_path.iterdir())
    assert any("could not be written" in message for message in post.warnings)


def test_a_failed_write_keeps_the_old_state_and_the_next_one_works(tmp_path):
    store = Checkpoint.of(tmp_path / "run", MODEL)
    store.write({"done": np.array(1)})
    with pytest.warns(bs.BayesieveWarning) as caught, full_disk():
        store.write({"done": np.array(2)})
        store.write({"done": np.array(3)})
    assert len(caught) == 1 and store.read() == {"done": 1}
    store.write({"done": np.array(4)})
    assert store.read() == {"done": 4} and not store.warnings


def test_a_folder_that_vanishes_does_not_stop_the_run(tmp_path):
    store = Checkpoint.of(tmp_path / "run", MODEL)
    tmp_path.rmdir()
    with pytest.warns(bs.BayesieveWarning, match="folder is gone"):
        store.write({"done": np.array(1)})


@pytest.mark.parametrize("name", ["", "x" * 300, "missing/run"], ids=["folder", "long", "missing"])
def test_a_bad_path_is_refused(fit, tmp_path, name):
    with pytest.raises(bs.InputError, match="checkpoint"):
        fit(checkpoint=tmp_path / name)


def test_a_read_only_folder_is_refused(fit, tmp_path, monkeypatch):
    def refuse(*_):  # permission bits would not bind root
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    monkeypatch.setattr(os, "mkdir", refuse)
    with pytest.raises(bs.InputError, match=r"Cannot write the checkpoint.*Read-only"):
        fit(checkpoint=tmp_path / "run")


def test_any_changed_or_lost_byte_is_refused_and_the_file_is_kept(tmp_path):
    store = Checkpoint.of(path := tmp_path / "run", MODEL)
    store.write({"done": np.arange(3)})
    whole = path.read_bytes()
    for at, byte in enumerate(whole):
        for damaged in (whole[:at] + bytes([byte ^ 1]) + whole[at + 1 :], whole[:at]):
            path.write_bytes(damaged)
            with pytest.raises(bs.InputError, match="delete the file"):
                store.read()
            assert path.read_bytes() == damaged


CENTRED = MODEL.X - MODEL.X.mean()
SIGNS, SITE = np.resize([-1, 1], 60), np.arange(60) % 3
BINARY = {"X": CENTRED, "y": SIGNS, "positive": 1, "family": "logit"}
MEASURED = {"X": CENTRED, "y": SIGNS}
CHANGES = {
    "X": [
        CENTRED * 2,
        CENTRED.add_prefix("x"),
        *(CENTRED.assign(f=pd.Categorical(SITE, order)) for order in ([0, 1, 2], [2, 1, 0])),
    ],
    "y": [-SIGNS],
    "groups": [SITE, SITE[::-1], bs.RandomEffect(SITE, variance_prior=(7, 1))],
    "family": ["probit"],
    "prior": [bs.Uniform(), bs.Uniform(2), bs.Bernoulli([0.1] * 5), bs.Bernoulli([0.2] * 5)],
    "g": [5, "n", "hyper-g"],
    "covariates": [SITE, SITE.astype(str)],
    "knowledge": [
        bs.MRF(nx.path_graph(5)),
        bs.MRF(nx.cycle_graph(5)),
        bs.MRF(nx.path_graph(5), strength=1),
        bs.PathwayCount({"one": [0, 1], "two": [2, 3, 4]}),
        bs.PathwayCount({"one": [0, 1, 2], "two": [3, 4]}),
    ],
    "knowledge_rule": ["best"],
    "variance_prior": [(7, 1), (7, 2)],
    "intercept": [False],
    "intercept_sd": [0.7],
    "positive": [-1],
    "interactions": [True],
    "standardize_within": [SITE, np.sort(SITE)],
    "weights": [SITE + 1, SITE],
    "offset": [SITE, -SITE],
    "impute": ["mean", "regression"],
    "terms": [{"pair": [0, 1]}, {"pair": [0, 2]}],
}


def test_no_argument_of_a_model_is_left_out_below():
    describe_it = set(inspect.signature(bs.Model).parameters) - {"check_centring"}
    assert describe_it == set(CHANGES)


@pytest.mark.parametrize("name", CHANGES)
def test_every_argument_changes_a_checkpoints_identity(tmp_path, name):
    base = MEASURED if name == "interactions" else BINARY
    models = [bs.Model(**base), *(bs.Model(**base | {name: value}) for value in CHANGES[name])]
    jobs = [Checkpoint.of(tmp_path / "run", model).job for model in models]
    assert len(set(jobs)) == len(jobs)
    assert (
        Checkpoint.of(tmp_path / "run", bs.Model(**base | {name: CHANGES[name][-1]})).job
        == jobs[-1]
    )
