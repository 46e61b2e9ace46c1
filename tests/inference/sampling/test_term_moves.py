"""With terms, too, the sampler gives the enumerator's answer."""

from functools import cache

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import with_terms
from every_family import NAMES, response

import bayesieve as bs
from bayesieve.inference.kernels.types import Schedule

pytestmark = pytest.mark.filterwarnings("ignore::bayesieve.BayesieveWarning")

Z = 4.3  # about 400 comparisons here: a right sampler passes all of them 99 times in 100

PRIORS = {"fixed": bs.FixedSize(2), "per-term": bs.Bernoulli([0.5, 0.7, 0.6, 0.8, 0.4], 4)}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@cache
def enumerated(family, prior):
    if prior == "heredity":
        X, y = with_terms.table(family)
        formula = " + ".join(pd.DataFrame(y)) + " ~ sex * x + grade * x"
        model = bs.Model.from_formula(formula, X.join(y), family=family, prior=bs.Uniform(), g=6)
    else:
        knowledge = bs.MRF(nx.Graph([("curve", "grade"), ("x", "stage")]), strength=0.4)
        model = with_terms.model(family, prior=PRIORS[prior], knowledge=knowledge)
    return bs.exact(model, precision=3e-3)


def largest_z(exact, draws=1500, **options):
    post = bs.sample(exact.model, draws, tune=200, cores=1, random_seed=0, **options)
    assert post.mcse.max() < 0.03, "too imprecise to show anything"
    return bs.compare(post, exact)["z"].abs().max()


MOVES = {
    "collapsed": ("gaussian", Schedule(collapsed=20)),
    "collapsed, screened": ("gaussian", Schedule(collapsed=20, tries=6)),
    "joint": ("gaussian", Schedule(joint=20)),
    "fitted": ("gaussian", Schedule(fitted=60, joint=1, sweeps=2)),
    "given a latent": ("probit", Schedule(collapsed=20, tries=6)),
    "joint, logit": ("logit", Schedule(joint=20, hamiltonian=1)),
    "joint, logit, screened": ("logit", Schedule(joint=20, hamiltonian=1, tries=6)),
    "fitted, logit": ("logit", Schedule(fitted=60, joint=1, hamiltonian=1)),
}


@pytest.mark.parametrize("prior", [slow("fixed"), "per-term", slow("heredity")])
@pytest.mark.parametrize(
    "name", [name if name == "collapsed, screened" else slow(name) for name in MOVES]
)
def test_each_move_alone(name, prior):
    family, moves = MOVES[name]
    if moves.fitted and prior == "heredity":  # they leave its single columns to the one other move
        moves = moves._replace(sweeps=8)
    assert largest_z(enumerated(family, prior), moves=moves) < Z


@pytest.mark.parametrize("family", ["gaussian", *map(slow, NAMES[1:])])
@pytest.mark.parametrize("prior", [slow("per-term"), "heredity"])
def test_every_family(family, prior):
    assert largest_z(enumerated(family, prior)) < Z


@pytest.mark.slow
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_beside_groups_weights_and_an_offset(family):
    rng = np.random.default_rng(1)
    beside = {"groups": np.arange(90) % 3, "covariates": rng.normal(size=(90, 1))}
    beside |= {"weights": rng.choice([0, 1, 1, 2], 90), "offset": rng.normal(0, 0.2, 90)}
    assert largest_z(bs.exact(with_terms.model(family, **beside), precision=3e-3)) < Z


@cache
def behind_a_valley(family):
    """Two interactions matter, and none of their main effects does."""
    rng = np.random.default_rng(2)
    data = pd.DataFrame(rng.normal(size=(200, 3)), columns=list("abc"))
    data["m"] = pd.Categorical(m := rng.integers(3, size=200))
    eta = (0.42 * data["a"] * data["b"] + 0.55 * data["c"] * (m - 1)).to_numpy()
    data["y"] = response(family, eta * (1 if family == "gaussian" else 2.2), rng)
    options = {"family": family, "prior": bs.Bernoulli(0.01)}
    return bs.exact(bs.Model.from_formula("y ~ a * b + c * m", data, **options), precision=3e-3)


@pytest.mark.parametrize(
    ("family", "moves"),
    [
        ("gaussian", "default"),
        slow("logit", "default"),
        slow("gaussian", Schedule(collapsed=4, collapsed_with_parents=20)),
        slow("logit", Schedule(joint=4, hamiltonian=1, fitted_with_parents=20, rescale=1)),
    ],
)
def test_an_interaction_brings_its_main_effects_over_a_valley(family, moves):
    exact = behind_a_valley(family)
    assert exact.pip.between(0.1, 0.9).any()
    assert largest_z(exact, 3000, moves=moves) < Z


def test_chains_before_a_valley_say_so():
    exact = behind_a_valley("gaussian")
    with pytest.warns(bs.BayesieveWarning, match="rival explanation|not mixed"):
        post = bs.sample(exact.model, 300, tune=0, random_seed=0, moves=Schedule(collapsed=10))
    assert bs.compare(post, exact)["z"].abs().max() < Z


def test_redraws_alone():
    exact = bs.exact(with_terms.model(n=10, seed=4, prior=bs.Uniform()))
    assert largest_z(exact, moves=Schedule(sweeps=10, redraw=1.0)) < Z


def rivals(family):
    """A factor of six levels is two crossed factors with their interaction."""
    rng = np.random.default_rng(0)
    a, b = rng.integers(2, size=240), rng.integers(3, size=240)
    data = pd.DataFrame({"a": a.astype(bool), "b": pd.Categorical(b), "x": rng.normal(size=240)})
    data["cell"] = pd.Categorical(3 * a + b)
    data["y"] = response(family, 2.0 * (2 * a - 1) * (b - 1), rng)
    return bs.Model.from_formula("y ~ a * b + cell + x", data, family=family, prior=bs.Uniform())


@pytest.mark.parametrize("family", ["gaussian", slow("logit")])
def test_the_chains_cross_between_a_term_and_its_parts(family):
    exact = bs.exact(rivals(family), precision=3e-3)
    assert exact.pip["cell"] == pytest.approx(0.5, abs=0.02)
    assert largest_z(exact) < Z


def test_chains_that_cannot_cross_say_so():
    with pytest.warns(bs.BayesieveWarning, match="rival explanation|not mixed"):
        post = bs.sample(rivals("gaussian"), 300, random_seed=0, moves=Schedule(collapsed=10))
    assert abs(post.pip["cell"] - 0.5) < 3 * post.mcse["cell"] and post.mcse["cell"] > 0.05


@pytest.mark.slow
@pytest.mark.parametrize("family", ["gaussian", "logit"])
def test_a_diffuse_factor_is_found_among_many_columns(family):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 4000))).add_prefix("gene")
    X["site"] = pd.Categorical(site := rng.integers(12, size=300))
    y = response(family, 1.5 * (-1.0) ** site + 1.5 * X["gene7"].to_numpy(), rng)
    post = bs.sample(bs.Model(X, y, family=family), random_seed=0)
    assert post.info["stopped"] == "precision"
    assert set(post.select().index) == {"site", "gene7"}
    assert bs.compare(post)["z"].abs().max() < Z


def test_coefficients_and_predictions_are_the_enumerators():
    exact = enumerated("gaussian", "per-term")
    post = bs.sample(exact.model, 2000, tune=200, cores=1, random_seed=0)
    truth = exact.effects()
    gaps = (post.effects() - truth)[["mean", "lower", "upper"]].div(truth["sd"], axis=0)
    assert gaps.abs().max(axis=None) < 0.3
    assert np.allclose(post.predict(exact.model.X), exact.predict(exact.model.X), atol=0.03)
    assert bs.compare(post)["z"].abs().max() < Z


@pytest.mark.slow
@pytest.mark.parametrize("form", ["whole", "term", "data"])
def test_in_pymc(form):
    import pymc as pm

    X, y = with_terms.table()
    terms = with_terms.BLOCK
    if form == "data":
        X = pd.get_dummies(X, dtype=float)
        terms = terms | {name: list(X.filter(like=name)) for name in ("stage", "grade", "sex")}
    exact = bs.exact(bs.Model(X, y, terms=terms))
    built = exact.model.to_pymc() if form == "whole" else pm.Model(coords={"column": list(X)})
    with built:
        if form != "whole":
            given = pm.Data("X", X, dims=("row", "column")) if form == "data" else X
            sigma = pm.Deterministic("sigma", pm.math.exp(pm.Flat("log_sigma")))
            effect = bs.selection("t", given, terms=terms, sigma=sigma)
            pm.Normal("y", pm.Flat("a") + effect, sigma, observed=y)
        idata = pm.sample(1500, chains=2, cores=1, random_seed=0, quiet=True)
        post = bs.from_pymc(idata)
        drawn = pm.sample_posterior_predictive(idata, random_seed=0, progressbar=False)
    assert bs.compare(post, exact)["z"].abs().max() < Z
    mean = drawn["posterior_predictive"]["y"].mean(("chain", "draw"))
    assert np.allclose(mean, exact.predict(X), atol=0.1)


@pytest.mark.slow
def test_in_a_likelihood_of_the_users_own():
    import pymc as pm

    X, y = with_terms.table("logit", size=1.5)
    with pm.Model():
        effect = bs.selection("t", X, terms=with_terms.BLOCK)
        pm.Bernoulli("y", logit_p=pm.Normal("a", 0, 2.5) + effect, observed=y)
        post = bs.from_pymc(pm.sample(1500, chains=2, cores=1, random_seed=0, quiet=True))
    exact = bs.exact(with_terms.model("logit", size=1.5), precision=3e-3)
    assert post.mcse.max() < 0.03 and bs.compare(post, exact)["z"].abs().max() < Z


@pytest.mark.slow
@pytest.mark.parametrize("family", ["logit", "poisson", "cox"])
def test_a_factor_of_many_levels_in_doubt(family):
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"site": pd.Categorical(site := rng.integers(20, size=400))})
    y = response(family, 0.4 * rng.normal(size=20)[site], rng)
    alone = bs.exact(bs.Model(X, y, family=family, prior=bs.Uniform()), precision=0.01)
    against = alone.size_distribution()[0]  # as the prior probability, it leaves even odds
    model = alone.model.replace(prior=bs.Bernoulli(against))
    assert largest_z(bs.exact(model, precision=5e-3), 12_000) < Z


@pytest.mark.slow
def test_pymcs_density_counts_terms():
    model = enumerated("gaussian", "heredity").model
    built = model.to_pymc()
    density, point = built.compile_logp([built["subset"]]), built.initial_point()

    def at(*names):
        subset = np.full(len(point["subset"]), -1)
        subset[: len(names)] = np.sort(model.design.coded.get_indexer(names))
        return density(point | {"subset": subset})

    assert at("grade[2]", "grade[3]") == pytest.approx(model.subset_prior.by_size[1])
    assert np.isfinite(at("sex[m]", "x", "sex[m]:x"))
    assert at("grade[2]") == at("x", "sex[m]:x") == -np.inf
