"""The term under likelihoods that cannot be collapsed, against enumeration by quadrature."""

import itertools

import likelihoods as known
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from arviz_stats.base import array_stats
from likelihoods import COUNT, LIKELIHOODS, REAL, G, N, X
from pytensor.compile.ops import wrap_py
from scipy import special, stats

import bayesieve as bs
from bayesieve.inference.sampling.pymc import arithmetic
from bayesieve.inference.sampling.pymc.functions import UNCOMPILED
from bayesieve.inference.sampling.pymc.loops import evaluate

pytestmark = pytest.mark.filterwarnings(
    "ignore::bayesieve.BayesieveWarning",
    "ignore:Numba will use object mode",
    "ignore::pymc.exceptions.ImputationWarning",
    "ignore:This process .* is multi-threaded",
)

QUIET = {"quiet": True, "compute_convergence_checks": False, "random_seed": 1, "chains": 2}
EVEN_SIZES = bs.BetaBinomial(1, 1, max_size=2)
QUICK = "zero-inflated", "cauchy", "censored weibull"
WITH_HIDDEN_VARIABLES = "latent", "missing"
WITH_AN_EDGE = {"identity link": 61, "laplace": 41}  # the knots that quadrature then needs


def model_of(likelihood, columns=X):
    with pm.Model() as model:
        likelihood(pm.Normal("a") + bs.selection("genes", columns, prior=EVEN_SIZES, g=G))
    return model


def step_of(model):
    return bs.SelectionStep(model=model, compile_kwargs=UNCOMPILED)


def alone(model, draws, tune=200):
    """(1, draws, ...) of each variable, from the step without NUTS."""
    step, points = step_of(model), [model.initial_point()]
    step.setup_chain(np.random.default_rng(1), tune, draws)
    for _ in range(tune + draws):
        points.append(step.step(points[-1])[0])
    return {name: np.array([[p[name] for p in points[-draws:]]]) for name in points[0]}


def assert_mean(draws, expected, largest_error):
    """Of (chains, draws, values), within four Monte Carlo errors."""
    draws = np.moveaxis(np.atleast_3d(draws).astype(float), -1, 0)
    error = array_stats.mcse(draws)
    assert error.max() < largest_error
    assert np.abs((draws.mean(axis=(1, 2)) - expected) / error).max() < 4


def included(posterior, name="genes", p=4):
    return (np.asarray(posterior[f"{name}_subset"])[..., None] == np.arange(p)).any(axis=-2)


def assert_enumerated(posterior, name, largest_error):
    pip, intercept = known.enumerated(LIKELIHOODS[name].scipy, WITH_AN_EDGE.get(name, 21))
    assert_mean(included(posterior), pip, largest_error)
    assert_mean(np.asarray(posterior["a"]), intercept, largest_error)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name in QUICK else pytest.mark.slow)
        for name in LIKELIHOODS
        if name not in WITH_HIDDEN_VARIABLES
    ],
)
def test_the_step_alone_matches_enumeration(name):
    assert_enumerated(alone(model_of(LIKELIHOODS[name].pymc), 1500), name, 0.025)


@pytest.mark.slow
@pytest.mark.parametrize("name", LIKELIHOODS)
def test_a_bare_pm_sample_matches_enumeration(name):
    with model_of(LIKELIHOODS[name].pymc):
        idata = pm.sample(2000, tune=300, cores=1, **QUIET)
        post = bs.from_pymc(idata)
    assert_enumerated(idata["posterior"], name, 0.02)
    np.testing.assert_allclose(post.pip, included(idata["posterior"]).mean(axis=(0, 1)))


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name in QUICK else pytest.mark.slow)
        for name in LIKELIHOODS
        if name not in WITH_HIDDEN_VARIABLES
    ],
)
def test_the_compiled_value_slope_and_curvature_are_scipys(name):
    model = model_of(LIKELIHOODS[name].pymc)
    family = step_of(model).parts[0].conditional.at(model.initial_point()).family

    def ours(eta):
        return evaluate(family.functions.log_likelihood, family.data, 1.0, np.append(eta, 0))

    def theirs(eta):
        return LIKELIHOODS[name].scipy(np.atleast_2d(eta)).sum(axis=1)

    eta, step = known.ETA / 2, 1e-3
    value, slope, curve = ours(eta)
    up, here, down = theirs(eta + step * np.eye(N)), theirs(eta), theirs(eta - step * np.eye(N))
    assert value - ours(0 * eta)[0] == pytest.approx((here - theirs(0 * eta))[0])
    np.testing.assert_allclose(slope[:N], (up - down) / (2 * step), atol=1e-4)
    bend = np.abs(up + down - 2 * here) / step**2
    is_bent = bend > 1e-6  # a straight row gets a stand-in
    np.testing.assert_allclose(curve[:N][is_bent], bend[is_bent], atol=1e-3)
    for far in (-1e300, -800.0, 800.0, np.nan):
        value, slope, curve = ours(np.full(N, far))
        assert (
            value < np.inf and np.isfinite(slope).all() and (np.isfinite(curve) & (curve > 0)).all()
        )


def test_a_wrong_translation_is_caught_by_pymcs_own_density(monkeypatch):
    monkeypatch.setitem(arithmetic._SMOOTH, "Exp", ("math.exp(1.001 * {x})", "{v}", "{v}"))
    with pytest.raises(bs.InputError, match="differs from PyMC's log density"):
        step_of(model_of(LIKELIHOODS["poisson"].pymc))


def normal(mean):
    return pm.Normal("y", mean, 1, observed=REAL)


@pytest.mark.parametrize(
    ("likelihood", "reason"),
    [
        (lambda e: normal(e - e.mean()), "couples rows"),
        (lambda e: normal(e.cumsum()), "couples rows"),
        (lambda e: normal(e + e[::-1]), "rows 0 and 39 meet"),
        (lambda e: normal(pt.set_subtensor(e[7], e[7] * e[8])), "rows 7 and 8 meet"),
        (lambda e: normal(pt.zeros(N)[known.CLASS].inc(e)), "couples rows"),
        (lambda e: normal(wrap_py([pt.dvector], [pt.dvector])(np.sin)(e)), "is not known"),
        (lambda e: normal(pt.sort(e)), "SortOp, which is not known"),
        (
            lambda e: normal(e[pm.Categorical("z", np.ones(N) / N, shape=N)]),
            "indexed by a variable",
        ),
        (lambda e: pm.MvNormal("y", e, np.eye(N) + 1, observed=REAL), "couples rows"),
        (lambda e: pm.Potential("y", (e - pt.logsumexp(e)).sum()), "couples rows"),
        (lambda e: [normal(e), pm.Potential("p", -(e.sum() ** 2))], "couples rows"),
        (lambda e: normal(e * pm.Minibatch(REAL, batch_size=N)), "itself random"),
        (lambda e: normal(e + pm.modelcontext(None)["genes_centre"]), "coefficients directly"),
        (lambda e: normal(0), "no likelihood"),
    ],
)
def test_what_couples_rows_is_refused_with_the_reason(likelihood, reason):
    with pytest.raises(bs.InputError, match=reason):
        step_of(model_of(likelihood))


def test_a_measurement_in_other_units_gets_a_warning():
    model = model_of(lambda e: pm.StudentT("y", 3, mu=e, sigma=1000, observed=1000 * REAL))
    with pytest.warns(bs.BayesieveWarning, match="sigma=sigma"):
        step_of(model)


def test_a_step_refuses_data_that_it_did_not_compile():
    model = model_of(lambda e: pm.Poisson("y", pt.exp(e), observed=pm.Data("counts", COUNT)))
    step = step_of(model)
    model.set_data("counts", COUNT[::-1])
    with pytest.raises(bs.InputError, match="'counts' has changed"):
        step.setup_chain(np.random.default_rng(0), 0, 1)


GROUP = np.arange(N) % 2


@pytest.mark.parametrize(
    ("rest", "moved"),
    [
        (lambda: pm.Flat("a") + pm.Normal("u", shape=2)[GROUP] * pm.HalfNormal("sd"), "a u"),
        (lambda: pm.Normal("u", pm.Normal("mean"), shape=2)[GROUP], "u"),
        (lambda: pm.Normal("a") * pm.Normal("b"), "a"),
        (lambda: pt.sin(pm.Normal("a")) + X[:, :2] @ pm.Laplace("b", 0, 1, shape=2), "b"),
        (lambda: pm.MvNormal("u", np.zeros(2), known.COVARIANCE)[GROUP], ""),
        (lambda: (a := pm.Normal("a")) + pm.Normal("u", a, shape=2)[GROUP], "a"),
    ],
)
def test_only_variables_that_shift_the_predictor_move_with_the_term(rest, moved):
    with pm.Model() as model:
        pm.Poisson("y", pt.exp(rest() + bs.selection("genes", X)), observed=COUNT)
    members = step_of(model).parts[0].conditional.companions.members
    assert [member.value.name for member in members] == moved.split()


@pytest.mark.slow
@pytest.mark.parametrize("centred", [False, True])
def test_it_mixes_where_a_column_stands_in_for_a_random_effect(centred):
    """Large counts pin the groups' totals, so given either, the other could hardly move."""
    rng = np.random.default_rng(0)
    columns = np.column_stack([GROUP + 0.02 * rng.standard_normal(N), X[:, 1:]])
    counts = rng.poisson(np.exp(4 + 0.8 * GROUP + 0.04 * X[:, 1]))
    with pm.Model():
        sd = pm.LogNormal("sd", -1, 0.5)
        u = pm.Normal("u", 0, sd, shape=2) if centred else sd * pm.Normal("u", shape=2)
        effect = bs.selection("genes", columns, prior=EVEN_SIZES, g=1.0)
        pm.Poisson("y", pt.exp(pm.Normal("a", 4) + u[GROUP] + effect), observed=counts)
        posterior = pm.sample(2000, tune=500, cores=1, **QUIET)["posterior"]

    # The groups' levels are N(4, 1 + sd²/2) in their mean, and N(0, 2 sd²) in their difference.
    every, logs = known.subsets(4, 2), []
    sds = np.exp(-1 + 0.5 * (knots := np.linspace(-5, 5, 21)))
    for subset in every:
        slab, by_sd = known.slab(columns[:, subset], 1.0), []
        for sd in sds:
            design = np.column_stack(
                [np.full(N, np.sqrt(1 + sd**2 / 2)), (GROUP - 0.5) * sd * 2**0.5, slab]
            )
            by_sd.append(poisson_evidence(design, 4.0, counts))
        total = special.logsumexp(by_sd + stats.norm.logpdf(knots))
        logs.append(total - np.log(special.comb(4, len(subset))))
    pip = special.softmax(logs) @ [np.isin(range(4), subset) for subset in every]
    assert 0.2 < pip[0] < 0.8
    assert_mean(included(posterior), pip, 0.015)


def poisson_evidence(design, offset, counts):
    """With standard normal coefficients, by Gauss-Hermite quadrature around the mode."""
    z, size = np.zeros(design.shape[1]), design.shape[1]
    for _ in range(20):
        rate = np.exp(offset + design @ z)
        hessian = design.T * rate @ design + np.eye(size)
        z += np.linalg.solve(hessian, design.T @ (counts - rate) - z)
    root = np.linalg.cholesky(np.linalg.inv(hessian))
    knots, weights = (
        np.array(list(itertools.product(x, repeat=size))) for x in special.roots_hermitenorm(4)
    )
    points = z + knots @ root.T
    logs = stats.poisson.logpmf(counts, np.exp(offset + points @ design.T)).sum(axis=1)
    logs += stats.norm.logpdf(points).sum(axis=1) + (knots**2 / 2 + np.log(weights)).sum(axis=1)
    return special.logsumexp(logs) + np.linalg.slogdet(root)[1]


def categorical(first, second):
    logits = pt.stack([pt.zeros(N), first, second], axis=1)
    pm.Categorical("y", logit_p=logits + [0, 0, 1] * pm.Normal("a"), observed=known.CLASS % 3)


def scipy_categorical(a, first, second):
    logs = special.log_softmax(np.stack([0 * first, first, second + a], axis=-1), axis=-1)
    return logs[:, np.arange(N), known.CLASS % 3]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("in_pymc", "in_scipy"),
    [
        (categorical, scipy_categorical),
        (
            lambda mean, scale: pm.Normal("y", pm.Normal("a") + mean, pt.exp(scale), observed=REAL),
            lambda a, mean, scale: stats.norm.logpdf(REAL, a + mean, np.exp(scale)),
        ),
    ],
    ids=["classes", "mean and scale"],
)
def test_two_terms_feed_one_likelihood(in_pymc, in_scipy):
    prior = bs.BetaBinomial(1, 1, max_size=1)
    with pm.Model():
        in_pymc(*(bs.selection(name, X, prior=prior, g=4.0) for name in ("first", "second")))
        idata = pm.sample(2000, tune=300, cores=1, **QUIET)
        assert len(bs.from_pymc(idata, name="second").pip) == 4
    pairs, logs = list(itertools.product(known.subsets(4, 1), repeat=2)), []
    for first, second in pairs:
        A, B, d = known.slab(X[:, first], 4.0), known.slab(X[:, second], 4.0), len(first)

        def log_likelihood(z, A=A, B=B, d=d):
            return in_scipy(z[:, :1], z[:, 1 : 1 + d] @ A.T, z[:, 1 + d :] @ B.T).sum(axis=1)

        size = d + len(second)
        logs.append(known.integral(log_likelihood, 1 + size)[0] - size * np.log(4))
    for place, name in enumerate(("first", "second")):
        pip = special.softmax(logs) @ [np.isin(range(4), pair[place]) for pair in pairs]
        assert_mean(included(idata["posterior"], name), pip, 0.015)


@pytest.mark.slow
def test_a_learned_sigma_scales_the_prior_and_a_learned_factor_scales_the_term():
    y = 100 * known.WILD
    with pm.Model():
        sigma, factor = pm.LogNormal("sigma", 4.5, 0.3), pm.Normal("factor", 1, 0.3)
        effect = bs.selection("genes", X, prior=bs.FixedSize(1), g=G, sigma=sigma)
        pm.StudentT("y", 3, mu=pm.Normal("a", 0, 100) + factor * effect, sigma=sigma, observed=y)
        posterior = pm.sample(2000, tune=300, cores=1, **QUIET)["posterior"]

    def log_likelihood(z, column):
        a, beta, log_sigma, factor = z.T[..., None]
        sigma = np.exp(4.5 + 0.3 * log_sigma)
        mean = 100 * a + (1 + 0.3 * factor) * sigma * beta * known.slab(X[:, [column]], G).T
        return stats.t.logpdf(y, 3, mean, sigma).sum(axis=1)

    logs = [known.integral(lambda z, j=j: log_likelihood(z, j), 4, 13)[0] for j in range(4)]
    assert_mean(included(posterior), special.softmax(logs), 0.015)


@pytest.mark.slow
def test_a_learned_g_gives_the_built_in_logit_model():
    with pm.Model():
        eta = pm.Normal("a", 0, 2.5) + bs.selection("genes", X)
        pm.Bernoulli("y", logit_p=eta, observed=known.BINARY)
        post = bs.from_pymc(pm.sample(2000, tune=300, cores=1, **QUIET))
    exact = bs.exact(bs.Model(X, known.BINARY, family="logit"))
    assert post.mcse.max() < 0.015 and bs.compare(post, exact)["z"].abs().max() < 4


@pytest.mark.slow
def test_workers_of_every_kind_give_the_draws_of_one_core():
    with model_of(LIKELIHOODS["censored gamma"].pymc):
        one, *others = (
            pm.sample(50, tune=50, **QUIET, **where)["posterior"]
            for where in (
                {"cores": 1},
                *({"cores": 2, "mp_ctx": x} for x in ("fork", "forkserver", "spawn")),
            )
        )
    assert not np.array_equal(*one["genes_beta"])
    for other in others:
        np.testing.assert_array_equal(other["genes_subset"], one["genes_subset"])
        np.testing.assert_allclose(other["genes_beta"], one["genes_beta"])


@pytest.mark.slow
def test_new_rows_are_predicted_and_leave_the_result_as_it_was():
    with pm.Model(coords={"row": range(N)}):
        effect = bs.selection("genes", pm.Data("X", X, dims=("row", "gene")))
        exposure = pm.Data("exposure", known.WEIGHTS, dims="row")
        rate = pm.Deterministic("rate", exposure * pt.exp(pm.Normal("a") + effect), dims="row")
        counts = pm.Data("counts", COUNT, dims="row")
        pm.NegativeBinomial(
            "y", mu=rate, alpha=pm.Exponential("alpha", 1), observed=counts, dims="row"
        )
        idata = pm.sample(100, tune=100, cores=1, **QUIET)
        before = bs.from_pymc(idata)
        pm.set_data({"X": X[:3], "exposure": 2 * known.WEIGHTS[:3]}, coords={"row": range(3)})
        new = pm.sample_posterior_predictive(
            idata, var_names=["rate", "y"], predictions=True, progressbar=False
        )["predictions"]
        after = bs.from_pymc(idata)
    np.testing.assert_allclose(new["rate"], 2 * idata["posterior"]["rate"][..., :3])
    assert new["y"].shape == (2, 100, 3) and len(exposure.get_value()) == 3
    assert after.summary().equals(before.summary())
    np.testing.assert_array_equal(after.explanations, before.explanations)


@pytest.mark.slow
def test_chains_find_rival_explanations_and_jump_between_them():
    """Two pairs of near-twins differ by the same signal, and no column shows it alone."""
    rng = np.random.default_rng(0)
    columns, signal = rng.standard_normal((200, 60)), rng.standard_normal(200)
    columns[:, [1, 3]] = columns[:, [0, 2]] + 0.1 * signal[:, None]
    counts = rng.poisson(np.exp(1 + 0.5 * signal))
    with pm.Model():
        effect = bs.selection("genes", columns, prior=bs.FixedSize(2), g=50.0)
        pm.Poisson("y", pt.exp(pm.Normal("a") + effect), observed=counts)
        idata = pm.sample(1000, tune=300, cores=1, **QUIET)
        found = bs.from_pymc(idata).explanations
    assert {(0, 1), (2, 3)} <= {tuple(sorted(row[row >= 0])) for row in found}
    designs = (
        np.column_stack([np.ones(200), known.slab(columns[:, pair], 50.0)])
        for pair in ([0, 1], [2, 3])
    )
    shares = special.softmax([poisson_evidence(design, 0.0, counts) for design in designs])
    assert_mean(included(idata["posterior"]), shares.repeat(2), 0.025)


@pytest.mark.slow
def test_a_switch_that_turns_the_term_off_in_some_rows():
    """While it is off, the term cannot stand in for the intercept, which must then stay put."""
    early = np.arange(N) < 8
    with pm.Model():
        effect = bs.selection("genes", X, prior=EVEN_SIZES, g=G)
        off = pm.Bernoulli("off", 0.4)
        pm.Poisson("y", pt.exp(pm.Normal("a") + effect * (1 - off * early)), observed=COUNT)
        assert step_of(pm.modelcontext(None)).parts[0].conditional.companions.count == 1
        posterior = pm.sample(3000, tune=300, cores=1, **QUIET)["posterior"]
    cases, logs = list(itertools.product(known.subsets(4, 2), (0, 1))), []
    for subset, off in cases:
        slab = known.slab(X[:, subset], G) * (1 - off * early)[:, None]
        prior = stats.bernoulli.pmf(off, 0.4) / special.comb(4, len(subset))
        logs.append(poisson_evidence(np.column_stack([np.ones(N), slab]), 0, COUNT) + np.log(prior))
    expected = special.softmax(logs) @ [[*np.isin(range(4), subset), off] for subset, off in cases]
    assert_mean(np.dstack([included(posterior), posterior["off"]]), expected, 0.02)


@pytest.mark.slow
def test_a_term_of_several_columns_enters_whole():
    with pm.Model():
        effect = bs.selection("genes", X, prior=bs.FixedSize(1), g=G, terms={"pair": [0, 1]})
        LIKELIHOODS["cauchy"].pymc(pm.Normal("a") + effect)
        post = bs.from_pymc(pm.sample(2000, tune=300, cores=1, **QUIET))
    logs = []
    for subset in ([0, 1], [2], [3]):
        design = np.column_stack([np.ones(N), known.slab(X[:, subset], G)])

        def log_likelihood(z, design=design):
            return LIKELIHOODS["cauchy"].scipy(z @ design.T).sum(axis=1)

        logs.append(known.integral(log_likelihood, design.shape[1])[0])
    assert post.mcse.max() < 0.015
    assert (np.abs(post.pip[["pair", 2, 3]] - special.softmax(logs)) < 4 * post.mcse).all()
