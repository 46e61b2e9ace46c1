"""A checkpoint that is damaged, or cannot be written, loses no work."""

import errno
import os
import resource
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest

import bayesieve as bs
from bayesieve.inference.checkpoint import Checkpoint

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
