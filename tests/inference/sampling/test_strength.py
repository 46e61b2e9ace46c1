"""Learning the knowledge source and its strength by sampling."""

import json
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from simulate import GRAPH, PATHWAYS, problem

import bayesieve as bs
from bayesieve.inference.sampling.histogram import Rung, log_moments

pytestmark = pytest.mark.filterwarnings("ignore::bayesieve.BayesieveWarning")

# A rung has 400 draws, and the error of a log ratio adds up over a dozen rungs.
EVIDENCE_ERROR = 0.25


def agrees_with_exact(model):
    post, exact = bs.sample(model, random_seed=0), bs.exact(model)
    base = exact.with_strength(None, 0).log_evidence
    for source, row in post.knowledge.iterrows():
        reached = exact.with_strength(source, row["strength"]).log_evidence
        assert row["log_evidence"] == pytest.approx(reached - base, abs=EVIDENCE_ERROR)
        assert reached > exact.knowledge.loc[source, "log_evidence"] - EVIDENCE_ERROR / 4
    chosen = post.knowledge["chosen"].idxmax()
    at_choice = exact.with_strength(chosen, post.knowledge.loc[chosen, "strength"])
    assert bs.compare(post, at_choice)["z"].abs().max() < 4
    return post, exact


@pytest.mark.slow
def test_the_learned_strength_is_exact_empirical_bayes_on_the_sachs_data():
    reference = json.loads((Path(__file__).parents[2] / "data/linear_sachs.json").read_text())
    cells, graph, pathways = bs.datasets.sachs()
    sources = [bs.PathwayCount(pathways), bs.PathwayDistance(pathways, graph), bs.MRF(graph)]
    model = bs.Linear(
        np.log(cells[:35]),
        reference["y"],
        interactions=True,
        prior=bs.Uniform(4),
        knowledge=sources,
        g="n",
    )
    post, exact = agrees_with_exact(model)
    assert post.knowledge["chosen"].equals(exact.knowledge["chosen"])
    assert post.knowledge.loc["PathwayDistance", "strength"] == 5


def test_the_probit_model_learns_too():
    sources = [bs.PathwayCount(PATHWAYS), bs.MRF(GRAPH, strength=(-2, 1))]
    post, _ = agrees_with_exact(bs.ProbitMixed(*problem(binary=True), knowledge=sources))
    assert set(post.evidence_curve()["source"]) == {"PathwayCount", "MRF"}


def test_the_histogram_method_recovers_a_known_constant():
    rng, grid = np.random.default_rng(0), np.linspace(-1, 2, 7)
    rungs = [Rung(s, rng.poisson(3 * np.exp(s), 20_000).astype(float)) for s in grid]
    np.testing.assert_allclose(log_moments(rungs, grid), 3 * (np.exp(grid) - 1), atol=0.1)


def dense_network(strength):
    rng = np.random.default_rng(0)
    X, graph = rng.normal(size=(150, 2000)), nx.empty_graph(2000)
    graph.add_edges_from(nx.gnp_random_graph(120, 0.4, seed=0).edges)
    graph.add_edges_from(nx.complete_graph(4).edges)
    y = X[:, :4].sum(axis=1) + rng.normal(size=150)
    return bs.Linear(X, y, knowledge=bs.MRF(graph, strength=strength), g="n")


@pytest.mark.slow
def test_a_network_prior_does_not_run_away():
    post = bs.sample(dense_network((-5, 5)), 500, random_seed=0)
    assert (
        0 < post.knowledge.loc["MRF", "strength"] <= post.knowledge.loc["MRF", "searched_to"] < 0.2
    )
    assert post.pip.sum() < 6 and any("runs away" in warning for warning in post.warnings)


def test_a_fixed_strength_that_runs_away_is_refused():
    with pytest.raises(bs.InputError, match=r"far larger.*max_size"):
        bs.sample(dense_network(2.0), 500, random_seed=0)
    with dense_network(2.0).to_pymc(), pytest.raises(bs.InputError, match="far larger"):
        bs.SelectionStep()
