"""The set cover of `PathwayCount`, against an integer programme; and where it must give up."""

import pickle
import re
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayesieve as bs
from bayesieve.inference.kernels.cover import search_cover
from bayesieve.inference.kernels.scores import score as score_of
from bayesieve.inference.sampling.target import tilted, to_target


def overlapping(p, pathways=200, members=60, seed=0, n=200, **knowledge):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    sets = {k: rng.choice(p, members, replace=False) for k in range(pathways)}
    y = X[:, 0] + X[:, 1] + rng.normal(size=n)
    return bs.Linear(X, y, knowledge=bs.PathwayCount(sets, **knowledge))


def assert_least(score, subset):
    count, _ = search_cover(score.table, score.index, subset, 2 * 10**9)
    assert max(count - 1, 0) == score.of(subset)


@pytest.mark.filterwarnings("ignore::bayesieve.BayesieveWarning")
@given(st.integers(0, 2**32), st.integers(5, 60), st.integers(2, 9))
def test_the_cover_is_the_least(seed, pathways, members):
    (score,) = overlapping(40, pathways, members, seed, n=20).scores
    order = np.random.default_rng(seed).permutation(40)
    for size in (0, 1, 8, 20, 30):
        assert_least(score, order[:size])


def test_another_process_finds_the_search_for_itself():
    model, subset = overlapping(40, 30, 5, n=20), np.arange(20)
    prior = tilted(to_target(model), model.scores[0], 1.0).prior
    script = f"import pickle, sys; from {score_of.__module__} import score; "
    script += "print(score(*pickle.load(sys.stdin.buffer)))"
    said = subprocess.check_output(
        [sys.executable, "-c", script], input=pickle.dumps((prior, subset))
    )
    assert float(said) == model.scores[0].of(subset) > 0


def test_subsets_of_hundreds_are_covered_by_200_overlapping_pathways():
    (score,) = overlapping(5000, n=20).scores
    for size in (114, 140, 170, 300):
        rng = np.random.default_rng(size)
        for _ in range(15):
            assert_least(score, rng.permutation(5000)[:size])


@pytest.mark.slow
def test_a_hopeless_prior_is_refused_and_the_advice_works():
    model = overlapping(300, strength=0.1)
    with pytest.raises(bs.InputError, match="overlap so much") as refusal:
        bs.sample(model, random_seed=0, progressbar=False)
    cap = int(re.search(r"max_size=(\d+)", str(refusal.value))[1])
    capped = model.replace(prior=bs.BetaBinomial.expecting(5, of=300, max_size=cap))
    post = bs.sample(capped, 500, cores=1, random_seed=0, progressbar=False)
    assert set(post.select().index) == {0, 1}


@pytest.mark.slow
@pytest.mark.parametrize("cap", [None, 100])
def test_200_overlapping_pathways_are_fitted(cap):
    model = overlapping(5000).replace(prior=bs.BetaBinomial.expecting(5, of=5000, max_size=cap))
    post = bs.sample(model, random_seed=0, progressbar=False)
    assert set(post.select().index) == {0, 1}
