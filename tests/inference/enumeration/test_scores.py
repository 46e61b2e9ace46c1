"""Scores on blocks of subsets against their literal NetworkX definitions."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayesieve as bs
from bayesieve.inference.enumeration.layout import Layout
from bayesieve.inference.enumeration.scores import Scorer
from bayesieve.inference.enumeration.subsets import Cube, Growth, Listed
from inference.enumeration import literal

COLUMNS = pd.Index(list("abcdef"))
NAMES = st.sampled_from("abcdefxy")  # x and y are not measured


def assert_literal(source, columns, block, tabulated, cells=None):
    values, codes = Scorer.of(source.bind(columns), tabulated)(block)
    cells = np.arange(codes.size) if cells is None else cells
    cells = cells[block.own.ravel()[cells]]
    expected = [literal.score(source, columns[s[s >= 0]]) for s in block.subsets(cells, 12)]
    assert_allclose(values[codes.ravel()[cells]], expected)


@given(
    st.lists(st.sets(NAMES, min_size=1, max_size=6), max_size=6),
    st.lists(st.tuples(NAMES, NAMES), max_size=14),
)
def test_scores_match_networkx_on_every_kind_of_block(members, edges):
    pathways = dict(enumerate(map(sorted, [{"a"}, *members])))
    graph = nx.DiGraph([("a", "a"), *edges])
    growth = Growth(6, range(6), Layout())
    for source in bs.PathwayCount(pathways), bs.PathwayDistance(pathways, graph), bs.MRF(graph):
        assert_literal(source, COLUMNS, Cube(6, Layout())[0], tabulated=True)
        for block in Listed.of(6, range(7), Layout())[0], *(growth[i] for i in range(len(growth))):
            assert_literal(source, COLUMNS, block, tabulated=False)
            if isinstance(source, bs.PathwayCount):
                assert_literal(source, COLUMNS, block, tabulated=True)


def test_the_cover_is_the_least_where_the_greedy_one_is_not():
    pathways = {"bait": "bcde", "left": "abc", "right": "def"}
    source = bs.PathwayCount({name: list(members) for name, members in pathways.items()})
    for tabulated in (True, False):
        values, codes = Scorer.of(source.bind(COLUMNS), tabulated)(
            Listed.of(6, range(6, 7), Layout())[0]
        )
        assert values[codes].item() == 1


def test_a_collection_of_thousands_of_pathways_is_scored_right():
    rng = np.random.default_rng(0)
    columns = pd.Index([f"g{j}" for j in range(150)])
    genes = np.array([f"g{j}" for j in range(1500)])
    pathways = {i: rng.choice(genes, rng.integers(5, 60), replace=False) for i in range(2500)}
    growth = Growth(150, range(4, 5), Layout())
    block = growth[len(growth) // 2]
    cells = rng.choice(np.prod(block.shape), 30)
    assert_literal(bs.PathwayCount(pathways), columns, block, False, cells)


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(1)
    X = pd.DataFrame(rng.standard_normal((40, 6)), columns=COLUMNS)
    y = X["a"] + X["b"] + X["d"] + rng.standard_normal(40)
    knowledge = [bs.PathwayCount({1: ["a", "b"], 2: ["c", "d"], 3: ["e"], 4: ["f"]})]
    return bs.exact(bs.Linear(X, y, knowledge=[*knowledge, bs.MRF(nx.path_graph(COLUMNS))], g="n"))


def test_the_strength_is_the_maximum_of_the_literal_evidence(fitted):
    model, curve = fitted.model, fitted.evidence_curve()
    for source, (name, row) in zip(model.knowledge, fitted.knowledge.iterrows(), strict=True):
        strengths = row["strength"] + np.array([0, -1e-4, 1e-4])
        logs = [
            literal.linear(model, model.design.training, source, s)["log_evidence"]
            for s in strengths
        ]
        assert -5 < row["strength"] < 5
        assert np.argmax(logs) == 0
        assert_allclose(row["log_evidence"], logs[0])
        assert_allclose(curve[curve["source"] == name]["log_evidence"].max(), logs[0])


def test_another_strength_needs_no_refit_and_leaves_the_first_result_alone(fitted):
    before, model = fitted.knowledge, fitted.model
    refit = bs.exact(model.replace(knowledge=bs.MRF(nx.path_graph(COLUMNS), strength=7)))
    assert_allclose(fitted.with_strength("MRF", 7).summary(), refit.summary())
    assert_allclose(
        fitted.with_strength(None).summary(), bs.exact(model.without_knowledge()).summary()
    )
    assert fitted.knowledge.equals(before)
    with pytest.raises(bs.InputError, match="'PathwayCount', 'MRF'"):
        fitted.with_strength("KEGG", 1)
    with pytest.raises(bs.InputError, match="finite"):
        fitted.with_strength("MRF", np.inf)


def test_a_score_that_never_varies_gets_no_strength(fitted):
    model = fitted.model.replace(knowledge=bs.PathwayCount({"all": COLUMNS}))
    assert bs.exact(model).knowledge["strength"].item() == 0
