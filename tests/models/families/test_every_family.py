"""What holds in every family: its two halves agree, weights repeat rows, and a fit can be used."""

from functools import cache

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from contents import same
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from simulate import parameters_from_prior, problem_in

import bayesieve as bs
from bayesieve.inference.kernels import density
from bayesieve.inference.kernels.moves.parameters import log_remainder
from bayesieve.inference.sampling.chain import Chain
from bayesieve.inference.sampling.target import to_target
from bayesieve.models.families import FAMILIES

pytestmark = pytest.mark.filterwarnings(
    "ignore::bayesieve.BayesieveWarning", "ignore:Numba will use object mode"
)

WEIGHTS, OFFSET = np.arange(40) * 7 % 4, 0.3 * np.sin(np.arange(40))
OTHERS = ["poisson", "negative-binomial", "student", "ordinal", "cox"]


def full_model(family, weights=WEIGHTS, **options):
    X, y, groups = problem_in(family)
    known = {"covariates": X["f"] ** 2, "weights": weights, "offset": OFFSET}
    options = {"prior": bs.Uniform(2), "variance_prior": (3, 1)} | options
    return bs.Model(X[list("abc")], y, groups, family=family, **known, **options)


@cache
def sampled(family):
    return bs.sample(full_model(family), 500, tune=100, cores=1, random_seed=0)


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=5)
@given(seed=st.integers(0, 2**32), weighted=st.booleans())
def test_the_kernel_has_the_likelihood_and_the_slope_of_the_family(family, seed, weighted):
    rng = np.random.default_rng(seed)
    model = full_model(family, WEIGHTS * rng.uniform(0.5, 1.5, 40) if weighted else None)
    target, roots, gaps = to_target(model), model.design.roots, []
    state = Chain.start(rng, target, 0).state
    for _ in range(3):
        eta, (slope, curve) = 2 * rng.normal(size=40), np.empty((2, 40))
        state.parameters[:] = parameters_from_prior(model.family, rng)
        sigma = rng.lognormal() if model.family.has_sigma else 1.0
        state.noise[0] = sigma**2
        named = dict(zip(model.family.parameters, state.parameters[:, None], strict=True))
        named["sigma"] = np.array([sigma])
        ours = density.log_likelihood(target, state, roots * eta + target.offset, slope, curve)
        if model.family.is_partial:  # the kernel holds the events' mean η near 0 by a normal term
            events = model.design.weights * model.response[:, 1]
            level = np.average(eta + OFFSET, weights=events)
            ours += events.sum() * level**2 / 2
            slope += roots * model.response[:, 1] * level
        ours += log_remainder(target, state) - model.design.count * np.log(sigma)
        prior = np.sum(model.family.log_prior(named)) + np.log(state.parameters).sum()
        gaps.append(ours - model.likelihood.total(eta, named) - prior)
        nudged = [model.likelihood.total(eta + way * np.eye(40), named) for way in (1e-5, -1e-5)]
        theirs = model.likelihood.derivatives(eta, named)
        np.testing.assert_allclose(np.subtract(*nudged) / 2e-5, theirs[0], rtol=1e-3, atol=1e-3)
        np.testing.assert_allclose([roots * slope, roots**2 * curve], theirs, rtol=1e-5, atol=1e-6)
    assert np.ptp(gaps) < 1e-5


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.quick("gaussian", "poisson", "cox")
def test_whole_weights_give_the_result_of_repeated_rows(family):
    weighted, rows = full_model(family, g=20), np.repeat(np.arange(40), WEIGHTS)
    repeated = weighted.on_rows(rows).replace(weights=None)
    assert len(repeated.X) == WEIGHTS.sum() and not repeated.design.is_weighted
    ours, theirs = (bs.exact(model, precision=0.01) for model in (weighted, repeated))
    assert ours.log_evidence == pytest.approx(theirs.log_evidence, abs=0.04)
    np.testing.assert_allclose(ours.pip, theirs.pip, atol=1e-6 + 4 * ours.mcse.max())
    assert (
        bs.compare(sampled(family), bs.exact(full_model(family), precision=0.005))["z"].abs().max()
        < 4
    )


@pytest.mark.parametrize("family", OTHERS)
def test_a_result_is_saved_whole(family, tmp_path):
    post, new = sampled(family), sampled(family).model.design.samples(np.arange(3))
    post.save(tmp_path / "result.nc")
    back = bs.load(tmp_path / "result.nc")
    assert same(back, post) and back.predict_interval(**new).equals(post.predict_interval(**new))
    assert len(az.summary(post.idata, var_names=["coef"])) == 3


@pytest.mark.parametrize("family", ["poisson", "negative-binomial", "student", "ordinal"])
def test_predictive_draws_have_the_predicted_mean(family):
    post, new = sampled(family), sampled(family).model.design.samples(np.arange(5))
    drawn, table = (
        post.predict_draws(**new, draws=20_000, random_seed=0),
        post.predict_interval(**new),
    )
    if family == "ordinal":
        drawn, table = drawn == 2, table.xs(2, axis=1, level="class")
    assert ((drawn.mean() - table["mean"]).abs() < 4 * drawn.sem()).all()
    assert (table["lower"] < table["mean"]).all() and (table["mean"] < table["upper"]).all()
    if family == "student":
        inside = (drawn > table["lower"]) & (drawn < table["upper"])
        np.testing.assert_allclose(inside.mean(), 0.95, atol=0.02)


@pytest.mark.parametrize("family", OTHERS)
def test_a_new_level_has_a_finite_and_wider_prediction(family):
    post = bs.sample(full_model(family, variance_prior=None), 500, tune=100, random_seed=0)
    new = post.model.design.samples(np.arange(3))
    known, unknown = (post.predict_interval(**new | change) for change in ({}, {"groups": "new"}))
    assert np.isfinite(unknown).all(axis=None) and np.max(unknown["mean"]) < 100
    assert np.mean(unknown["upper"] - unknown["lower"]) > np.mean(known["upper"] - known["lower"])


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_the_pymc_form_gives_the_same_draws_and_likelihood(family):
    model, fast = full_model(family), {"mode": "FAST_COMPILE"}
    with model.to_pymc() as built:
        options = {"quiet": True, "compute_convergence_checks": False, "compile_kwargs": fast}
        theirs = bs.from_pymc(idata := pm.sample(20, chains=1, random_seed=1, **options))
        likelihood = built.compile_logp([*built.observed_RVs, *built.potentials], **fast)
    ours = bs.sample(model, 20, chains=1, random_seed=1)
    for name in ("fixed", "parameters", "sigma"):
        np.testing.assert_allclose(getattr(theirs.draws, name), getattr(ours.draws, name))
    last, point = idata["posterior"].isel(chain=0, draw=-1), {}
    for variable, value in built.rvs_to_values.items():
        if variable in built.free_RVs:
            own = last[variable.name].to_numpy()
            point[value.name] = own if value.name == variable.name else np.log(own)
    draws = ours.draws.take([-1])
    eta = bs.inference.results.draws.linear_predictor(model, draws, model.design.training)[0]
    expected = model.likelihood.total(eta - model.likelihood.offset, draws.of_family(model.family))
    assert likelihood(point) == pytest.approx(expected[0], abs=1e-6)


def test_a_vanishing_dispersion_gives_the_poisson_likelihood():
    y, eta = np.arange(30.0), np.linspace(-1, 3, 30)
    tiny = {"dispersion": np.array([[1e-12], [1e-18], [1e-40]])}
    found = FAMILIES["negative-binomial"].log_likelihood(y, eta, tiny)
    np.testing.assert_allclose(found - stats.poisson.logpmf(y, np.exp(eta)), 0, atol=1e-8)


def test_two_ordered_classes_are_the_logit_family():
    X, y, _ = problem_in("logit")
    ordinal, logit = (
        bs.exact(bs.Model(X, y, family=f), precision=0.003) for f in ("ordinal", "logit")
    )
    np.testing.assert_allclose(ordinal.pip, logit.pip, atol=1e-6)


@pytest.mark.slow
def test_students_result_does_not_depend_on_the_unit_of_y():
    X, y, groups = problem_in("student")
    plain, moved = (
        bs.Model(X[list("abc")], own, groups, family="student") for own in (y, 1e6 * y + 1e9)
    )
    post = bs.sample(moved, random_seed=0)
    assert bs.compare(post, bs.exact(moved, precision=0.005))["z"].abs().max() < 4
    np.testing.assert_allclose(post.pip, bs.exact(plain, precision=0.005).pip, atol=0.04)


def test_student_ignores_an_outlier_that_makes_a_gaussian_finding():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(80, 4)), rng.normal(size=80)
    y += X[:, 0]
    X[0, 1], y[0] = 8, 60
    gaussian, student = (
        bs.exact(bs.Model(X, y, family=f), precision=0.01) for f in ("gaussian", "student")
    )
    assert gaussian.pip[1] > 0.99 and student.pip[0] > 0.99


@pytest.mark.parametrize(("dispersion", "warns"), [(1e-9, False), (0.5, True)])
def test_overdispersed_counts_give_a_warning_in_the_poisson_family(dispersion, warns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 3))
    y = rng.poisson(np.exp(2 + X[:, 0]) * rng.gamma(1 / dispersion, dispersion, 150))
    post = bs.exact(bs.Model(X, y, family="poisson"), precision=0.01)
    assert any("negative-binomial" in message for message in post.warnings) == warns


def test_cross_validation_scores_counts_by_their_predictive_density():
    X, y, _ = problem_in("poisson", 60)
    model = bs.Model(X[["a"]], y, family="poisson", prior=bs.FixedSize(1))
    found = bs.cross_validate(model, folds := np.arange(60) % 2, engine="exact", random_seed=0)
    logs = []
    for fold in (0, 1):
        post = bs.exact(model.on_rows(np.flatnonzero(folds != fold)))
        drawn = post.idata["posterior"].dataset.stack(sample=("chain", "draw"))
        centred = X["a"][folds == fold].to_numpy() - X["a"][folds != fold].mean()
        mean = np.exp(
            drawn["intercept"].to_numpy() + centred[:, None] * drawn["coef"][0].to_numpy()
        )
        logs += np.log(stats.poisson.pmf(y[folds == fold, None], mean).mean(axis=1)).tolist()
    assert found.scores["log_score"] == pytest.approx(np.mean(logs), abs=0.02)


@pytest.mark.parametrize(("family", "score"), [("cox", "concordance"), ("ordinal", "rps")])
def test_cross_validation_has_the_familys_own_score(family, score):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 2))
    latent, chosen = 3 * X[:, 0] + rng.normal(size=90), {"draws": 200, "tune": 50, "chains": 1}
    y = np.digitize(latent, [-1, 1])
    if family == "cox":
        y = pd.DataFrame({"time": np.exp(-latent), "event": rng.random(90) < 0.8})
    found = bs.cross_validate(bs.Model(X, y, family=family), 3, random_seed=0, **chosen)
    assert found.scores[score] > 0.85 if family == "cox" else found.scores[score] < 0.1
    assert len(found.predictions) == 90 and len(found.by_fold) == 3


X8 = np.random.default_rng(0).normal(size=(8, 2))
COUNTS, GRADES = np.arange(8), ["low", "high"] * 4
LIVES = pd.DataFrame({"months": COUNTS, "died": COUNTS % 2})


@pytest.mark.parametrize(
    ("family", "y", "options", "message"),
    [
        ("poisson", COUNTS - 1, {}, "negative values, such as -1, in rows 0"),
        ("negative-binomial", COUNTS / 2, {}, "fractional values, such as 0.5"),
        ("poisson", 0 * COUNTS, {}, "Every count in y is 0"),
        ("poisson", COUNTS, {"offset": 1e4 * COUNTS}, "logarithm of the exposure"),
        ("poisson", COUNTS, {"offset": "size"}, "not the name of a column"),
        ("poisson", COUNTS, {"offset": [np.nan, *COUNTS[1:]]}, "offset has missing"),
        ("poisson", COUNTS, {"weights": COUNTS - 1}, "weights has negative values"),
        ("poisson", COUNTS, {"weights": np.full(8, 1 / 8)}, "weights add up to 1"),
        ("logit", COUNTS % 2, {"weights": COUNTS % 2}, "have the weight 0"),
        ("gaussian", COUNTS, {"weights": COUNTS, "interactions": True}, "does not go with"),
        ("student", COUNTS.clip(4), {}, "y is 4 in 62% of the rows"),
        ("student", COUNTS, {"intercept_sd": 1}, "flat prior"),
        ("ordinal", GRADES, {}, "no known order"),
        ("ordinal", pd.Categorical(GRADES, ["low", "mid", "high"], True), {}, "empty class.*'mid'"),
        ("ordinal", COUNTS % 3, {"weights": COUNTS % 3}, "empty class"),
        ("ordinal", COUNTS % 3, {"intercept": False}, "needs its intercept"),
        ("cox", COUNTS, {}, r"2 columns \(time, event\)"),
        ("cox", LIVES[["died", "months"]], {}, "Swap them"),
        ("cox", LIVES.assign(died=0), {}, "no event at all"),
        ("cox", LIVES.assign(died="alive"), {"positive": "dead"}, "no event at all"),
        ("cox", LIVES.assign(died=COUNTS % 3), {}, "has 3 values"),
        ("cox", LIVES.assign(died=1 + COUNTS % 2), {}, "positive=2"),
        ("cox", LIVES.assign(months=COUNTS - 2), {}, "negative in rows 0, 1"),
    ],
)
def test_bad_input_is_named(family, y, options, message):
    with pytest.raises(bs.InputError, match=message):
        bs.Model(X8, y, family=family, **options)


def test_predictions_ask_for_what_they_need():
    post = sampled("cox")
    new = post.model.design.samples(np.arange(3))
    with pytest.raises(bs.InputError, match="needs the new rows' offset"):
        post.predict(**new | {"offset": None})
    with pytest.raises(bs.InputError, match="longest follow-up"):
        post.predict_survival(**new, times=[1000])
    with pytest.raises(bs.InputError, match="no survival curves"):
        sampled("poisson").predict_survival(**new)


@pytest.mark.parametrize("family", ["poisson", "negative-binomial"])
def test_a_row_of_weight_zero_may_overflow(family):
    X, y, _ = problem_in(family, 30)
    model = bs.Model(X, y, family=family, weights=[0] + [1] * 29)
    parameters = dict.fromkeys(model.family.parameters, np.ones(1))
    calm, huge = np.zeros(30), np.r_[1e4, np.zeros(29)]
    likelihood = model.likelihood
    assert likelihood.total(huge, parameters) == likelihood.total(calm, parameters)
    assert (likelihood.by_row(huge, parameters) == likelihood.by_row(calm, parameters)).all()
    assert np.isfinite(likelihood.derivatives(huge, parameters)).all()


@pytest.mark.parametrize("family", ["poisson", "negative-binomial"])
@pytest.mark.quick("negative-binomial")
def test_many_groups_whose_counts_differ_a_thousandfold(family):
    rng = np.random.default_rng(0)
    X, groups, levels = rng.normal(size=(240, 20)), np.arange(240) % 40, 3 * rng.normal(size=40)
    y = rng.poisson(np.exp(1 + X[:, 0] - X[:, 1] + levels[groups]))
    post = bs.sample(bs.Model(X, y, groups, family=family), 300, chains=2, random_seed=0)
    assert post.pip[:2].min() > 0.99
    assert post.pip[2:].max() < 0.5
    in_order = levels[np.array(post.model.factors[0].levels, int)]
    assert np.corrcoef(post.draws.effects.mean(axis=0), in_order)[0, 1] > 0.9
