"""Factors and blocks enter as one, and their coding changes nothing."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import with_terms
from scipy.special import betaln, softmax
from with_terms import BLOCK, TERMS, blocks, inclusion, linear, subsets, table

import bayesieve as bs
from bayesieve.cli import main

X, Y = table()
PI = dict(zip(TERMS, [0.2, 0.3, 0.5, 0.7, 0.4], strict=True))
PRIORS = {
    "beta-binomial": (bs.BetaBinomial(1, 2), lambda s: betaln(1 + len(s), 7 - len(s))),
    "fixed": (bs.FixedSize(2), lambda s: 0 if len(s) == 2 else -np.inf),
    "by name": (bs.Bernoulli(PI), lambda s: sum(np.log(PI[t] / (1 - PI[t])) for t in s)),
}


@pytest.fixture(scope="module")
def post():
    return bs.exact(with_terms.model(g=30, prior=bs.Uniform()))


@pytest.mark.parametrize("name", PRIORS)
def test_the_enumerator_follows_the_definitions(name):
    prior, log_prior = PRIORS[name]
    found = bs.exact(with_terms.model(g=30, prior=prior))
    weights, logs, fits = linear(blocks(X), Y, 30, log_prior)
    shares = softmax(list(map(log_prior, subsets(TERMS))))
    assert list(found.pip.index) == TERMS
    assert np.allclose(found.pip, inclusion(TERMS, weights), atol=1e-9)
    assert np.allclose(found.predict(X), weights @ fits, atol=1e-7)
    assert found.log_evidence == pytest.approx(np.log(shares @ np.exp(logs)))
    sizes = np.bincount(list(map(len, subsets(TERMS))), weights)
    assert np.allclose(found.size_distribution(), sizes[: len(found.size_distribution())])


def test_knowledge_names_terms():
    knowledge = bs.MRF(nx.Graph([("curve", "stage")]), strength=0.8)
    found = bs.exact(with_terms.model(g=30, prior=bs.Uniform(), knowledge=knowledge))
    weights = linear(blocks(X), Y, 30, lambda s: 1.6 * ({"curve", "stage"} <= set(s)))[0]
    assert np.allclose(found.pip, inclusion(TERMS, weights), atol=1e-9)


def test_terms_that_fill_the_rows_have_no_probability():
    few, y = table(n=9, seed=4)
    weights = linear(blocks(few), y, 9, lambda s: 0)[0]
    assert weights[-1] == 0
    found = bs.exact(bs.Model(few, y, terms=BLOCK, g=9, prior=bs.Uniform()))
    assert np.allclose(found.pip, inclusion(TERMS, weights), atol=1e-9)


@pytest.mark.parametrize(
    "family",
    ["logit", *(pytest.param(name, marks=pytest.mark.slow) for name in ("poisson", "cox"))],
)
def test_a_subset_of_terms_has_the_evidence_of_its_columns(family):
    data, y = table(family)
    options, columns = {"family": family, "g": 30}, blocks(data)
    logs = [
        bs.exact(
            bs.Model(columns[name], y, prior=bs.FixedSize(columns[name].shape[1]), **options),
            precision=0.005,
        ).log_evidence
        for name in TERMS
    ]
    model = bs.Model(data, y, terms=BLOCK, prior=bs.FixedSize(1), **options)
    assert np.allclose(bs.exact(model, precision=0.005).pip, softmax(logs), atol=0.01)


@pytest.mark.parametrize("extra", [{}, {"standardize_within": np.arange(90) % 2}])
def test_the_coding_changes_nothing(extra):
    first = bs.exact(bs.Model(X, Y, terms=BLOCK, **extra))
    relevelled = X.assign(stage=pd.Categorical(X["stage"], ["III", "IV", "I", "II"]))
    assert np.allclose(bs.exact(bs.Model(relevelled, Y, terms=BLOCK, **extra)).pip, first.pip)
    if not extra:
        dummies = pd.get_dummies(X["stage"], dtype=float)  # one more than the term needs
        coded = X.drop(columns="stage").join(dummies).assign(dose2=(X["dose"] - 2) ** 2)
        other = bs.exact(bs.Model(coded, Y, terms=BLOCK | {"stage": list(dummies)}))
        assert np.allclose(other.pip[TERMS], first.pip)
        assert np.allclose(other.predict_interval(coded[:5]), first.predict_interval(X[:5]), 1e-3)


def test_effects_are_contrasts_with_the_first_level():
    only = bs.exact(bs.Model(X[["stage"]], Y, g=30, prior=bs.FixedSize(1)))
    means = Y.groupby(X["stage"]).mean()
    effects = only.effects()
    assert list(effects.index) == ["stage[II]", "stage[III]", "stage[IV]"]
    assert np.allclose(effects["mean"], 30 / 31 * (means - means["I"])[1:])
    assert np.allclose(effects["upper"] - effects["lower"], 2 * 1.98 * effects["sd"], rtol=0.03)


def test_a_result_speaks_of_terms(post):
    summary, effects = post.summary(), post.effects()
    assert summary["coef_mean"].notna().to_dict() == {t: t in ("x", "sex") for t in TERMS}
    assert (effects.loc[["grade[2]", "grade[3]"], "pip"] == post.pip["grade"]).all()
    assert set(post.top_models(1)["columns"][0]) <= set(TERMS)
    drawn = post.idata.posterior
    assert np.allclose(drawn["included"].mean(("chain", "draw")), summary["pip"], atol=0.03)
    assert float(drawn["size"].mean()) == pytest.approx(post.pip.sum(), abs=0.06)
    coefficient = float(drawn["coef"].sel(coefficient="x").mean())
    assert coefficient == pytest.approx(summary.loc["x", "coef_mean"], abs=0.01)


def test_rival_factors_share_a_credible_set():
    data = X[["x", "stage"]].assign(again=X["stage"].map(dict(I="d", II="c", III="b", IV="a")))
    found = bs.exact(bs.Model(data, Y + 2.0 * (X["stage"] == "II")))
    assert found.pip["stage"] == pytest.approx(0.5) == found.pip["again"]
    assert {"stage", "again"} in list(map(set, found.credible_sets()["columns"]))


def test_a_saved_result_keeps_its_terms(post, tmp_path):
    post.save(tmp_path / "terms.nc")
    opened = bs.load(tmp_path / "terms.nc")
    pd.testing.assert_frame_equal(opened.summary(), post.summary())
    pd.testing.assert_series_equal(opened.predict(X[::-1].iloc[:3]), post.predict(X[::-1].iloc[:3]))


def test_a_fold_may_lack_a_level():
    rare = X.assign(stage=["V", *X["stage"][1:]])
    with pytest.warns(bs.BayesieveWarning, match="No training row has the levels 'V'"):
        checked = bs.cross_validate(bs.Model(rare, Y, terms=BLOCK), 3, random_seed=0)
    assert list(checked.pip.index) == TERMS and checked.predictions["mean"].notna().all()


def test_a_new_level_is_refused(post):
    with pytest.raises(bs.InputError, match="'stage' has levels not seen in training: 'V'"):
        post.predict(X.assign(stage="V"))


def test_new_rows_may_lack_a_term_that_is_estimated():
    y = Y + 3.0 * (X["stage"] == "II")
    found = bs.exact(bs.Model(X, y, terms=BLOCK))
    with pytest.raises(bs.InputError, match="lacks the training columns 'stage'"):
        found.predict(X.drop(columns="stage"))
    with pytest.warns(bs.BayesieveWarning, match="'stage'"):
        estimated = found.predict(X.drop(columns="stage"), absent="estimate")
    assert np.corrcoef(estimated, found.predict(X))[0, 1] > 0.7  # by way of the grade


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([*np.linspace(0, 1, 89), "high"], "'bad' of X holds text, such as 'high', in rows 89"),
        ([*"012" * 29, "1", "2", "oops"], "'bad' of X holds text, such as 'oops'"),
        ([*"01" * 40, *["n/a"] * 10], "'bad' of X holds text, such as 'n/a'"),
        ([f"P{number}" for number in range(90)], "'bad' of X has 90 different labels"),
        ([*"ab" * 44, "a", "a "], "'bad' of X has the labels 'a', 'a ', which differ only"),
        ([*"ab" * 44, "a", None], "missing or infinite values in column 'bad', rows 89"),
    ],
)
def test_what_is_no_factor_is_refused_by_name(column, message):
    with pytest.raises(bs.InputError, match=message):
        bs.Model(X.assign(bad=column), Y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"terms": ["dose"]}, "terms maps each name"),
        ({"terms": {"a": ["dosage"]}}, "names 'dosage', which X lacks"),
        ({"terms": {"a": ["x", "dose"], "b": ["x"]}}, "'x' is in the terms 'a' and 'b'"),
        ({"terms": {"x": ["dose"]}}, "names of other columns"),
        ({"interactions": True}, "Name the interactions in a formula"),
        ({"prior": bs.FixedSize(7)}, "largest size that works is 6"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(bs.InputError, match=message):
        bs.Model(X, Y, **options)


def test_the_command_line_takes_factors(tmp_path):
    X.assign(y=Y).to_csv(data := tmp_path / "data.csv", index=False)
    fit = ["fit", str(data), "--response", "y", "--factors", "grade", "-o", str(tmp_path / "out")]
    assert main(fit) == 0
    saved, expected = tmp_path / "out/result.nc", bs.exact(bs.Model(X, Y))
    assert np.allclose(bs.load(saved).pip, expected.pip)
    assert main(["predict", str(saved), str(data), "-o", str(tmp_path / "new.csv")]) == 0
    assert np.allclose(pd.read_csv(tmp_path / "new.csv")["mean"], expected.predict(X), atol=1e-4)
