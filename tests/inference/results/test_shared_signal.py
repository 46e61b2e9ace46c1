"""`post.explain()` against enumeration, and `post.something_matters`."""

import every_family
import numpy as np
import pandas as pd
import pytest

import bayesieve as bs

pytestmark = pytest.mark.filterwarnings("ignore::bayesieve.BayesieveWarning")


def enumerated(model):
    """The posterior under a uniform prior; and each subset's log Bayes factor against none."""
    post = bs.exact(model.replace(prior=bs.Uniform(2)), progressbar=False, precision=0.03)
    table = post.top_models(99)
    logs = dict(zip(map(frozenset, table["columns"]), np.log(table["probability"]), strict=True))
    return post, lambda *names: logs[frozenset(names)] - logs[frozenset()]


@pytest.mark.parametrize("family", every_family.NAMES)
def test_the_evidence_alone_is_the_enumerators(family):
    dose = np.random.default_rng(1).normal(size=120)
    post, against_none = enumerated(every_family.model(family, extras=True, covariates=dose))
    expected = [against_none(name) for name in post.explain().index]
    close = {"abs": 1e-5} if family == "gaussian" else {"abs": 0.15, "rel": 0.02}
    assert post.explain()["log_bf_alone"].tolist() == pytest.approx(expected, **close)


@pytest.mark.parametrize("family", ["gaussian", "logit", "student"])
def test_random_effects_are_allowed_for(family):
    """Column b goes with the groups, and so with y, but adds nothing to them."""
    rng, groups = np.random.default_rng(0), np.arange(160) % 8
    effects = np.linspace(-2, 2, 8)[groups]
    X = pd.DataFrame({"a": rng.normal(size=160), "b": effects + 3 * rng.normal(size=160)})
    y = every_family.response(family, 0.7 * X["a"].to_numpy() + effects, rng)
    model = bs.Model(X, y, groups, family=family)
    alone = enumerated(model)[0].explain()["log_bf_alone"]
    # Each subset is fitted where it is probable, since the enumerator spends little on the others.
    none, *each = (
        bs.exact(model.replace(prior=prior), progressbar=False, precision=0.02).log_evidence
        for prior in [bs.Bernoulli(1e-12)]
        + [bs.Bernoulli(np.where(X.columns == name, 1 - 1e-12, 1e-12)) for name in alone.index]
    )
    expected = np.array(each) - none
    assert alone.tolist() == pytest.approx(expected, abs=0.3, rel=0.08)
    assert alone["b"] < 1


def test_a_replaced_column_names_its_stand_in():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 4)), columns=["a", "twin", "other", "noise"])
    X["twin"] = -0.9 * X["a"] + 0.4 * X["twin"]
    y = X["a"] + X["other"] + rng.normal(size=200)
    model = bs.Linear(X.assign(constant=1.0), y, prior=bs.Bernoulli(0.1))
    table, against_none = bs.exact(model).explain(), enumerated(model)[1]
    assert table["stand_in"].dropna().to_dict() == {"twin": "a"}
    twin = table.loc["twin"]
    assert twin["pip"] < 0.1 and twin["stand_in_pip"] == table.loc["a", "pip"]
    assert twin["correlation"] == pytest.approx(-X["a"].corr(X["twin"]))
    assert twin["log_bf_beside"] == pytest.approx(against_none("a", "twin") - against_none("a"))
    assert np.isnan(table.loc["constant", "log_bf_alone"])


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_term_is_weighed_whole_and_an_interaction_beside_its_main_effects(family):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=90), "site": rng.choice(list("ABC"), 90)})
    eta = 0.5 * (table["site"] == "B") * (1 + table["x"])
    table["y"] = every_family.response(family, eta.to_numpy(), rng)
    model = bs.Model.from_formula("y ~ x * site", table, family=family, prior=bs.Uniform())
    post = bs.exact(model, progressbar=False, precision=0.01)
    logs = np.log(post.top_models(5).set_index("size")["probability"])
    alone = post.explain()["log_bf_alone"]
    assert alone["x:site"] == pytest.approx(logs[3] - logs[2], abs=0.1)
    assert sorted(alone[["x", "site"]]) == pytest.approx(sorted(logs[1] - logs[0]), abs=0.1)


@pytest.mark.parametrize("prior", [bs.Bernoulli(0.05), bs.FixedSize(1), bs.Bernoulli(0.45)])
@pytest.mark.parametrize("effect", [0, 1])
def test_only_the_data_can_say_that_something_matters(prior, effect):
    rng = np.random.default_rng(0)
    cause = rng.normal(size=60)
    X = cause[:, None] + 0.01 * rng.normal(size=(60, 14))
    post = bs.exact(
        bs.Linear(X, effect * cause + rng.normal(size=60), prior=prior, g=2 + 50 * effect)
    )
    assert post.something_matters == bool(effect)
    assert ("certainly matter" in repr(post)) == bool(effect)


def test_one_row_does_not_make_something_matter():
    rng = np.random.default_rng(0)
    X, y = rng.normal(0, 0.001, size=(100, 5)), rng.normal(size=100)
    X[0], y[0] = 1, 15
    post = bs.exact(bs.Linear(X, y, prior=bs.Bernoulli(0.05)))
    assert post.size_distribution()[0] < 1e-6 and not post.something_matters
