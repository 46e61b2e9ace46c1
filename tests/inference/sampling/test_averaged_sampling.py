"""The sampler under averaged knowledge, against the enumerator."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from simulate import GRAPH, PATHWAYS, problem

import bayesieve as bs
from bayesieve.inference.sampling import prior_walk

pytestmark = pytest.mark.filterwarnings("ignore::bayesieve.BayesieveWarning")

X, Y, _ = problem()
SOURCES = [bs.PathwayCount(PATHWAYS), bs.PathwayDistance(PATHWAYS, GRAPH), bs.MRF(GRAPH)]
MODEL = bs.Linear(X, Y, g=20, knowledge=SOURCES)


@pytest.fixture(scope="module")
def post():
    return bs.sample(MODEL, 300, tune=100, random_seed=0, cores=1)


@pytest.mark.slow
def test_it_agrees_with_the_exact_average_and_with_no_single_prior():
    post, exact = bs.sample(MODEL, random_seed=0, cores=1, precision=0.005), bs.exact(MODEL)
    assert post.info["largest_mcse"] <= 0.005 and not post.warnings
    assert_allclose(bs.compare(post, exact)["exact"], exact.pip)
    assert bs.compare(post, exact)["z"].abs().max() < 4
    assert bs.compare(post)["z"].abs().max() < 4
    assert_allclose(post.knowledge["probability"], exact.knowledge["probability"], atol=4 * 0.005)
    best = bs.exact(MODEL.replace(knowledge_rule="best"))
    for other in (best, exact.with_strength(None)):
        assert ((post.pip - other.pip).abs() / post.mcse).max() > 4
        assert_allclose(bs.compare(post, other)["exact"], exact.pip)


@pytest.mark.parametrize("other", [SOURCES[:2], [*SOURCES[:2], bs.MRF(GRAPH, strength=(0, 1))]])
def test_another_average_is_not_compared(post, other):
    with pytest.raises(bs.InputError, match="knowledge"):
        bs.compare(post, bs.exact(MODEL.replace(knowledge=other)))


def test_a_saved_result_keeps_its_prior(post, tmp_path):
    post.save(tmp_path / "post.nc")
    loaded = bs.load(tmp_path / "post.nc")
    assert loaded.knowledge.equals(post.knowledge)
    assert bs.compare(loaded).equals(bs.compare(post))


def test_a_checkpoint_keeps_the_prior(tmp_path):
    model = MODEL.replace(knowledge=bs.MRF(GRAPH, strength=(0, 0.5)))
    options = {"random_seed": 0, "cores": 1, "tune": 50, "chains": 2}
    bs.sample(model, 50, checkpoint=tmp_path / "run", **options)
    resumed = bs.sample(model, 100, checkpoint=tmp_path / "run", **options)
    unbroken = bs.sample(model, 100, **options)
    assert resumed.summary().equals(unbroken.summary())
    assert resumed.knowledge.equals(unbroken.knowledge)


@pytest.mark.slow
def test_the_stated_error_covers_that_of_rough_constants(monkeypatch):
    monkeypatch.setattr(prior_walk, "DRAWS", 40)
    model = bs.Linear(X, Y, g=20, knowledge=[replace(source, strength=2) for source in SOURCES])
    post, exact = bs.sample(model, random_seed=0, cores=1, precision=0.004), bs.exact(model)
    of_chains = np.sqrt(post.pip * (1 - post.pip) / post.errors.ess)
    assert (post.mcse / of_chains).max() > 1.5
    assert bs.compare(post, exact)["z"].abs().max() < 4
    assert any("longer chains do not improve" in warning for warning in post.warnings)
