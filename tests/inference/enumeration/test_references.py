"""Values that were computed outside this project."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesieve as bs

DATA = Path(__file__).parents[2] / "data"
USCRIME, SACHS, PROBIT = (
    json.loads((DATA / f"{name}.json").read_text())
    for name in ("linear_uscrime", "linear_sachs", "probit_breast_er")
)


def prior_of(case):
    ((name, arguments),) = case["prior"].items()
    return getattr(bs, name)(**arguments)


@pytest.mark.parametrize("case", USCRIME["cases"], ids=lambda case: f"{case['prior']}-{case['g']}")
def test_uscrime_matches_bas_and_bms(case):
    table = pd.read_csv(DATA / "uscrime.csv")
    X = table[USCRIME["columns"]]
    post = bs.exact(bs.Linear(X, table["y"], prior=prior_of(case), g=case["g"]))
    close = {"rtol": 0, "atol": 1e-5 if isinstance(case["g"], str) else 1e-9}
    summary = post.summary().loc[X.columns]
    for name in {"pip", "coef_mean", "coef_sd"} & set(case):
        assert_allclose(summary[name], case[name], **close)
    assert_allclose(post.predict(X.iloc[:5]), case["predict_first_5_rows"], **close)


def sachs_fit(sources, **strength):
    cells, graph, pathways = bs.datasets.sachs()
    scores = {
        "PathwayCount": bs.PathwayCount(pathways, **strength),
        "PathwayDistance": bs.PathwayDistance(pathways, graph, **strength),
        "MRF": bs.MRF(graph, **strength),
    }
    X, knowledge = np.log(cells[SACHS["columns"]]), [scores[name] for name in sources if name]
    prior = bs.Uniform(max_size=4)
    model = bs.Linear(
        X[:35],
        SACHS["y"],
        interactions=True,
        prior=prior,
        knowledge=knowledge,
        g="n",
        knowledge_rule="best",
    )
    return bs.exact(model), X[35:40]


@pytest.mark.parametrize("refit", [True, False])
@pytest.mark.parametrize("case", SACHS["cases"], ids=lambda c: f"{c['source']}-{c['strength']}")
def test_sachs_matches_one_fit_per_subset(case, refit):
    if refit:
        fixed = {} if case["empirical_bayes"] else {"strength": case["strength"]}
        post, new = sachs_fit([case["source"]], **fixed)
    else:
        post, new = sachs_fit(["PathwayCount", "PathwayDistance", "MRF"])
        post = post.with_strength(case["source"], case["strength"])
    close = {"rtol": 0, "atol": 1e-8}
    assert post.knowledge.query("chosen")["strength"].sum() == case["strength"]
    assert_allclose(post.pip, case["pip"], **close)
    assert_allclose(post.log_bayes_factor, case["log_bayes_factor"], **close)
    assert list(post.top_models(1)["columns"][0]) == case["best"]
    assert_allclose(post.predict(new), case["predict"], **close)
    assert_allclose(post.predict(new, method="best"), case["predict_best"], **close)


def test_empirical_bayes_chooses_the_source_with_the_most_evidence():
    table = sachs_fit(["PathwayCount", "PathwayDistance", "MRF"])[0].knowledge
    cases = [case for case in SACHS["cases"] if case["empirical_bayes"]]
    assert_allclose(table["log_evidence"], [case["log_bayes_factor"] for case in cases], atol=1e-8)
    assert table["chosen"].tolist() == [False, True, False]


@pytest.mark.parametrize("case", PROBIT["cases"], ids=lambda case: str(case["prior"]))
def test_breast_er_matches_quasi_monte_carlo(case):
    X, y, study = bs.datasets.breast_er()
    settings = {name: PROBIT[name] for name in ("g", "variance_prior", "intercept_sd")}
    post = bs.exact(
        bs.ProbitMixed(X[PROBIT["columns"]], y, study, prior=prior_of(case), **settings)
    )
    assert_allclose(post.pip, case["pip"], rtol=0, atol=1e-3)
    assert_allclose(post.log_evidence, case["log_evidence"], rtol=0, atol=1e-3)
    assert 0 < post.mcse.max() <= 2e-4
