"""The step method under `pm.sample`, and selection as a term of the user's own model."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from arviz_stats.base import array_stats
from scipy.interpolate import BSpline
from simulate import GRAPH, general_effects, problem

import bayesieve as bs
from bayesieve.inference.sampling.pymc.graph import observation_of

pytestmark = pytest.mark.filterwarnings(
    "ignore::bayesieve.BayesieveWarning", "ignore:Numba will use object mode"
)

QUIET = {"quiet": True, "compute_convergence_checks": False, "random_seed": 1, "chains": 2}


@pytest.mark.parametrize("where", [{"cores": 1}, {"cores": 2}, {"cores": 2, "mp_ctx": "spawn"}])
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
@pytest.mark.quick("where0")
def test_a_bare_pm_sample_gives_the_draws_of_bs_sample(where):
    model = bs.ProbitMixed(*problem(binary=True), knowledge=bs.MRF(GRAPH, strength=0.3))
    with model.to_pymc():
        theirs = bs.from_pymc(pm.sample(100, **QUIET, **where))
    ours = bs.sample(model, 100, chains=2, random_seed=1)
    for name, values in vars(ours.draws).items():
        np.testing.assert_allclose(getattr(theirs.draws, name), values)


def test_the_linear_model_has_a_pymc_form_too():
    X, y, _ = problem()
    model = bs.Linear(X, y, groups=general_effects(30), covariates=X["a"] ** 2, g="hyper-g")
    with model.to_pymc():
        theirs = bs.from_pymc(pm.sample(50, cores=1, **QUIET))
    ours = bs.sample(model, 50, chains=2, random_seed=1)
    np.testing.assert_allclose(
        theirs.predict(X, model.effects, X["a"] ** 2), ours.predict(X, model.effects, X["a"] ** 2)
    )


def test_the_step_starts_from_a_point_that_it_is_given():
    from bayesieve.inference.kernels.types import Schedule

    with bs.ProbitMixed(*problem(binary=True), prior=bs.FixedSize(2)).to_pymc() as built:
        step = bs.SelectionStep(moves=Schedule())
    for subset in ([3, 5], [1, 4]):
        point, _ = step.step(built.initial_point() | {"subset": np.array(subset)})
        assert list(point["subset"]) == subset


@pytest.mark.slow
def test_the_built_in_probit_model_written_by_hand():
    X, y, groups = problem(binary=True)
    with pm.Model():
        effect = bs.selection("genes", X, prior=bs.FixedSize(2))
        u = pm.Normal("u", shape=3) * pt.sqrt(pm.InverseGamma("variance", 2, 1))
        bs.Probit("y", pm.Normal("alpha", 0, 2.5) + effect + u[groups], observed=y)
        post = bs.from_pymc(pm.sample(1000, tune=300, cores=1, **QUIET))
    exact = bs.exact(bs.ProbitMixed(X, y, groups, prior=bs.FixedSize(2), variance_prior=(2, 1)))
    assert post.mcse.max() < 0.03 and bs.compare(post, exact)["z"].abs().max() < 4
    with pytest.raises(bs.InputError, match="sample_posterior_predictive"):
        post.predict(X)


@pytest.mark.slow
def test_a_gaussian_model_with_a_spline(tmp_path):
    X, y, _ = problem(n=60)
    age = np.linspace(0, 1, 60)
    knots = np.r_[0, 0, 0, np.linspace(0, 1, 4), 1, 1, 1]
    basis = BSpline.design_matrix(age, knots, 3).toarray()
    X["f"] += 2 * np.sin(6 * age)  # a column that would stand in for the curve
    y = 100 * (y + 2 * np.sin(6 * age))
    with pm.Model():
        sigma = pt.exp(pm.Flat("log_sigma", initval=4.0))
        effect = bs.selection("genes", X, sigma=sigma, covariates=basis)
        mean = pm.Deterministic("mean", effect + basis @ (100 * pm.Flat("spline", shape=6)))
        pm.Normal("y", mean, sigma, observed=y)
        post = bs.from_pymc(pm.sample(1000, tune=300, cores=1, **QUIET))
    # With flat priors, a spline is a set of covariates, which can be enumerated.
    exact = bs.exact(bs.Linear(X, y, covariates=basis))
    assert post.mcse.max() < 0.03 and bs.compare(post, exact)["z"].abs().max() < 4
    post.save(tmp_path / "term.nc")
    assert bs.load(tmp_path / "term.nc").summary().equals(post.summary())


def test_two_terms_in_one_model():
    rng = np.random.default_rng(0)
    A, B = rng.normal(size=(2, 80, 10))
    with pm.Model() as model:
        mean = bs.selection("genes", A, g="n") + bs.selection("proteins", B, g="n")
        pm.Normal("y", mean, 1, observed=A[:, 2] - B[:, 7] + rng.normal(size=80))
        idata = pm.sample(100, tune=100, cores=1, **QUIET)
    for name, signal in (("genes", 2), ("proteins", 7)):
        pip = bs.from_pymc(idata, model, name).pip
        assert pip[signal] == 1 and pip.median() < 0.2


@pytest.mark.parametrize(
    ("likelihood", "collapses"),
    [
        (lambda e, y: pm.Normal("y", e - pm.Normal("a"), pm.HalfNormal("s"), observed=y), True),
        (lambda e, y: bs.Probit("y", 1 + pm.Deterministic("e", e), observed=y > 0), True),
        (lambda e, y: pm.Normal("y", 2 * e, 1, observed=y), False),
        (lambda e, y: pm.Normal("y", pt.exp(e), 1, observed=y), False),
        (lambda e, y: pm.Normal("y", e + e, 1, observed=y), False),
        (lambda e, y: pm.Normal("y", 1 - e, 1, observed=y), False),
        (lambda e, y: pm.Normal("y", e[::-1], 1, observed=y), False),
        (lambda e, y: pm.Normal("y", e, pt.exp(e.sum()), observed=y), False),
        (lambda e, y: pm.Normal("y", e, np.linspace(1, 2, 30), observed=y), False),
        (lambda e, y: pm.StudentT("y", 3, mu=e, observed=y), False),
        (lambda e, y: pm.Normal("y", pm.Normal("z", e), 1, observed=y), False),
        (lambda e, y: [pm.Normal(k, e, 1, observed=y) for k in "yz"], False),
        (lambda e, y: [pm.Normal("y", e, 1, observed=y), pm.Potential("p", e.sum())], False),
    ],
)
def test_the_coefficients_are_integrated_out_only_where_that_is_valid(likelihood, collapses):
    X, y, _ = problem()
    with pm.Model() as model:
        likelihood(bs.selection("genes", X), y)
    assert (observation_of(model["genes_subset"].tag.term, model) is not None) == collapses


def test_a_gaussian_response_in_other_units_is_refused():
    X, y, _ = problem()
    with pm.Model(), pytest.raises(bs.InputError, match="sigma=sigma"):
        pm.Normal("y", bs.selection("genes", X), 1, observed=1000 * y)
        bs.SelectionStep()


def test_a_response_in_another_order_is_refused():
    X, y, _ = problem(binary=True)
    with pm.Model(), pytest.raises(bs.InputError, match="another order"):
        bs.Probit("y", bs.selection("genes", X), observed=X.assign(y=y)["y"][::-1])
        pm.sample()


def test_a_step_follows_new_data_for_the_response():
    X, _, _ = problem()
    with pm.Model():
        data = pm.Data("data", 3 * X["a"].to_numpy())
        pm.Normal("y", bs.selection("genes", X), 1, observed=data)
        step = bs.SelectionStep()
        pm.set_data({"data": 3 * X["e"].to_numpy()})
        assert bs.from_pymc(pm.sample(50, tune=50, step=step, cores=1, **QUIET)).pip.idxmax() == "e"


def test_a_change_to_the_built_in_model_is_not_ignored():
    with bs.ProbitMixed(*problem(binary=True)).to_pymc() as built:
        pm.Potential("extra", -(built["intercept"] ** 2))
        with pytest.raises(bs.InputError, match="changed after to_pymc"):
            pm.sample()


def test_the_probit_likelihood_is_finite_far_out():
    with pm.Model() as model:
        bs.Probit("y", np.array([40.0, -40.0]), observed=[0, 1])
    assert model.compile_logp(mode="FAST_COMPILE")({}) == pytest.approx(2 * -804.6084420137538)


@pytest.mark.slow
@pytest.mark.parametrize("binary", [False, True])
def test_general_random_effects_match_nuts_on_a_fixed_subset(binary):
    X, y, _ = problem(n=78, binary=binary)
    kind = bs.ProbitMixed if binary else bs.Linear
    model = kind(X[["a", "c"]], y, groups=general_effects(78), prior=bs.FixedSize(2), g=30)
    slopes, crossed, own = (factor.dense() for factor in model.factors)
    design = model.design.matrix()
    with pm.Model():
        sigma = 1.0 if binary else pt.exp(pm.Flat("log_sigma"))
        alpha = pm.Normal("alpha", 0, 2.5) if binary else pm.Flat("alpha")
        beta = (
            np.linalg.cholesky(30 * np.linalg.inv(design @ design.T))
            @ pm.Normal("b", shape=2)
            * sigma
        )
        # Bartlett: the inverse of an inverse-Wishart(9, 3I) is TT'/3.
        first, second = pt.sqrt(pm.ChiSquared("c1", 9)), pt.sqrt(pm.ChiSquared("c2", 8))
        root = 3**0.5 * pt.stack([[1 / first, 0], [-pm.Normal("t") / first / second, 1 / second]])
        variances = [pm.InverseGamma("v1", 6, 2), pm.InverseGamma("v2", 6, 1)]
        U = sigma * pt.concatenate(
            [
                (pm.Normal("u0", shape=(3, 2)) @ root).ravel(),
                pm.Normal("u1", shape=26) * variances[0] ** 0.5,
                pm.Normal("u2", shape=2) * variances[1] ** 0.5,
            ]
        )
        eta = alpha + beta @ design + np.hstack([slopes, crossed, own]) @ U
        bs.Probit("y", eta, observed=y) if binary else pm.Normal("y", eta, sigma, observed=y)
        parts = [beta, [alpha], U, (root.T @ root).ravel(), variances]
        pm.Deterministic("all", pt.concatenate([pt.as_tensor(part) for part in parts]))
        theirs = pm.sample(4000, target_accept=0.9, **QUIET)["posterior"]["all"].to_numpy()
    draws = bs.sample(model, 10_000, chains=2, random_seed=0).draws
    ours = np.hstack([draws.beta, draws.fixed, draws.effects, draws.covariance]).reshape(
        2, 10_000, -1
    )
    centre = ours.mean(axis=(0, 1))
    for statistic in (lambda x: x, lambda x: np.abs(x - centre)):
        a, b = (np.moveaxis(statistic(x), -1, 0) for x in (ours, theirs))
        gap = a.mean(axis=(1, 2)) - b.mean(axis=(1, 2))
        assert np.abs(gap / np.hypot(array_stats.mcse(a), array_stats.mcse(b))).max() < 4.2
