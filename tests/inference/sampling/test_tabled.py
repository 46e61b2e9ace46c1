"""The moves that read tables of inner products, and the conditional estimates."""

import numpy as np
import pytest
from scipy.special import expit, logit, softmax
from simulate import GRAPH, problem, problem_in, response

import bayesieve as bs
from bayesieve.inference.kernels.types import Schedule
from bayesieve.inference.sampling import sample as sampling
from bayesieve.inference.sampling import tables, tuning
from bayesieve.inference.sampling.chain import corrected
from bayesieve.inference.sampling.search import compression
from bayesieve.models.families import FAMILIES

pytestmark = pytest.mark.filterwarnings("ignore::bayesieve.BayesieveWarning")

Z, KNOWLEDGE = 4.5, bs.MRF(GRAPH, strength=0.5)
GROUPS = {
    "none": None,
    "small": np.arange(52) % 3,
    "large": np.arange(52) // 2,
    "crossed": [np.arange(52) % 3, np.arange(52) // 2],
}
ALONE = {
    "slots": Schedule(gibbs=False, tabled=12, tries=4, rescale=1),
    "scales": Schedule(gibbs=False, sweeps=3, tabled=12, scale_share=0.5, tries=4, rescale=1),
}
SLOW = {"marks": pytest.mark.slow}


def largest_z(model, exact, draws=3000, **options):
    post = bs.sample(model, draws, tune=200, cores=1, random_seed=0, **options)
    assert post.mcse.max() < 0.03, "too imprecise to show anything"
    return ((post.pip - exact.pip) / np.hypot(post.mcse, exact.mcse)).abs().max()


@pytest.mark.parametrize("groups", GROUPS)
@pytest.mark.parametrize("prior", [bs.FixedSize(2), bs.Bernoulli(np.arange(1, 7) / 8, max_size=3)])
@pytest.mark.parametrize("knowledge", [None, KNOWLEDGE], ids=["conditional", "counted"])
@pytest.mark.quick(
    "counted-prior1-crossed",
    "counted-prior0-none",
    "conditional-prior0-large",
    "conditional-prior1-small",
    "conditional-prior1-none",
    "conditional-prior0-crossed",
)
def test_the_gaussian_move_alone(knowledge, prior, groups):
    X, y, _ = problem(n=52)
    known = {"covariates": X["a"] ** 2, "weights": 1 + np.arange(52) % 2, "knowledge": knowledge}
    model = bs.Linear(X, y, groups=GROUPS[groups], prior=prior, g=8, variance_prior=(3, 1), **known)
    assert largest_z(model, bs.exact(model), moves=Schedule(tabled=10, tries=4)) < Z


@pytest.mark.quick("3-crossed", "130-large")
@pytest.mark.parametrize("groups", ["small", "large", "crossed"])
@pytest.mark.parametrize("p", [3, 130])
def test_gaussian_steps_on_the_scales_among_slot_moves(p, groups):
    """Two columns are constant within groups. With 130, the table is too long to be reduced."""
    rng, labels = np.random.default_rng(p), np.atleast_2d(GROUPS[groups])
    X = rng.normal(size=(52, p))
    X[:, 0], X[:, 1] = rng.normal(size=26)[labels[0]], rng.normal(size=26)[labels[-1]]
    y = X[:, :3] @ [0.5, 0.4, 0.4] + rng.normal(size=52) + rng.normal(size=26)[labels[-1]] / 2
    prior = bs.Uniform(3 if p == 3 else 1)
    model = bs.Linear(X, y, groups=GROUPS[groups], prior=prior, variance_prior=(3, 1))
    moves = Schedule(tabled=40, scale_share=0.7, tries=4)
    assert largest_z(model, bs.exact(model), moves=moves) < Z


def test_the_gaussian_move_with_a_hundred_columns_in():
    """Orthogonal columns are independent given σ², so one integral gives their probabilities."""
    rng, (n, p), g, rate = np.random.default_rng(0), (400, 240), 30.0, 0.3
    X = np.linalg.qr(np.column_stack([np.ones(n), rng.normal(size=(n, p))]))[0][:, 1:]
    y = X @ (5.0 * (np.arange(p) < 100)) + rng.normal(size=n)
    noise = np.geomspace(0.3, 5, 2000)[:, None]
    odds = logit(rate) + ((X.T @ y) ** 2 * g / (1 + g) / noise - np.log1p(g)) / 2
    logs = -((n - 1) * np.log(noise) + n * y.var() / noise)[:, 0] / 2
    exact = softmax(logs + np.logaddexp(0, odds).sum(axis=1)) @ expit(odds)
    post = bs.sample(bs.Linear(X, y, g=g, prior=bs.Bernoulli(rate)), random_seed=0)
    assert exact.sum() > 100 and ((post.pip - exact).abs() < Z * post.mcse).all()
    counted = np.bincount(post.subsets[post.subsets >= 0], minlength=p) / len(post.subsets)
    assert np.abs(counted - exact).max() < Z * 0.5 / np.sqrt(len(post.subsets) / 2)


def test_a_planted_bug_in_the_clusters_fails(monkeypatch):
    def one_sided(*arguments, right=tuning.from_shares):
        proposal = right(*arguments)
        proposal.clusters[:] = 0, len(proposal.lookup) // 2
        return proposal

    model = bs.Linear(*problem(n=52)[:2], knowledge=KNOWLEDGE)
    monkeypatch.setattr(tuning, "from_shares", one_sided)
    assert largest_z(model, bs.exact(model), moves=Schedule(tabled=10, tries=4)) > Z


@pytest.mark.quick("slots-poor-none-negative-binomial", "scales-poor-small-logit")
@pytest.mark.parametrize("family", list(FAMILIES)[1:])
@pytest.mark.parametrize("groups", ["none", "small", "large"])
@pytest.mark.parametrize("poor", [False, True], ids=["tuned", "poor"])
@pytest.mark.parametrize("moves", ALONE)
def test_corrected_batches_alone_under_any_expansion(family, groups, poor, moves, monkeypatch):
    """The poor one is too wide. Under a narrow one, these moves alone stick in the tails."""

    def spoiled(*arguments, right=sampling.first_expansion):
        found = right(*arguments)
        wobble = np.sin(np.arange(len(found.weights)))
        return found._replace(weights=0.7 * found.weights, response=found.response + 0.3 * wobble)

    monkeypatch.setattr(tables, "_FEWEST_ROWS", 0)
    if poor:
        monkeypatch.setattr(sampling, "first_expansion", spoiled)
    copies = 5 if (family, groups) == ("negative-binomial", "large") else 1  # for bs.exact
    X, y, _ = problem_in(family, n := 52 * copies)
    labels = None if groups == "none" else np.tile(GROUPS[groups], copies)
    options = {"prior": bs.Uniform(2), "variance_prior": (3, 1), "offset": np.cos(np.arange(n)) / 4}
    model = bs.Model(X[list("abcd")], y, labels, family=family, **options)
    assert largest_z(model, bs.exact(model, precision=4e-3), 1500, moves=ALONE[moves]) < Z


@pytest.mark.slow
@pytest.mark.parametrize("family", list(FAMILIES))
def test_a_default_run_on_many_rows_with_rival_explanations(family, monkeypatch):
    """Two pairs of columns add up to the same signal, so only jumps lead from one to the other."""
    rng, calls = np.random.default_rng(0), []
    signal, first, second = rng.normal(size=(3, 1500))
    X = np.column_stack([signal + first, signal - first, signal + second, signal - second])
    X = np.hstack([X + 0.02 * rng.normal(size=X.shape), rng.normal(size=(1500, 2))])
    model = bs.Model(X, response(family, 0.6 * signal, rng), family=family, g=1000)
    monkeypatch.setattr(
        corrected, "batches", lambda *a, f=corrected.batches: calls.append(1) or f(*a)
    )
    post, exact = bs.sample(model, random_seed=0), bs.exact(model, precision=3e-3)
    assert bool(calls) == (family != "gaussian") and 0.02 < exact.pip[0] < 0.98
    assert post.info["stopped"] == "precision" and bs.compare(post, exact)["z"].abs().max() < Z


@pytest.mark.parametrize("p", [2000, pytest.param(2500, **SLOW)], ids=["tabled", "by rows"])
def test_small_probabilities_have_real_errors(p):
    rng = np.random.default_rng(p)
    X = rng.normal(size=(150, p)) + 1.5 * rng.normal(size=(150, p // 20)).repeat(20, axis=1)
    y = 0.3 * X[:, 0] + 0.16 * X[:, 40] + rng.normal(size=150)
    model = bs.Linear(X, y, prior=bs.BetaBinomial.expecting(5, p, max_size=2))
    post, exact = bs.sample(model, random_seed=0), bs.exact(model)
    gaps, small = (post.pip - exact.pip).abs(), exact.pip < 1e-3
    assert (gaps < Z * post.mcse).all() and (gaps < 2 * post.mcse).mean() > 0.9
    assert small.sum() > p / 2 and post.mcse[small].median() < 1e-4
    assert (gaps / exact.pip)[small].median() < 0.25, "a count would be off by all of it"


def test_twins_and_a_constant_column_get_their_exact_shares():
    X, y, _ = problem(n=52)
    model = bs.Linear(X.assign(twin=-X["a"], flat=1.0), y)
    post = bs.sample(model, random_seed=0)
    assert post.pip["twin"] == pytest.approx(post.pip["a"], abs=1e-9) and post.pip["flat"] == 0
    assert ((post.pip - bs.exact(model).pip).abs() < Z * post.mcse).all()


def test_a_run_that_mixes_badly_at_first_uses_its_draws_as_tuning(monkeypatch, tmp_path):
    monkeypatch.setattr("bayesieve.inference.sampling.stopping._RETUNED_FROM", 0.5)
    model, path = bs.Linear(*problem(n=52)[:2]), tmp_path / "run"
    post = bs.sample(model, random_seed=0, checkpoint=path)
    assert post.info["tune"] == 600 and post.info["stopped"] == "precision"
    assert bs.compare(post, bs.exact(model))["z"].abs().max() < Z
    finer = bs.sample(model, random_seed=0, precision=0.002, checkpoint=path)
    assert finer.pip.equals(bs.sample(model, random_seed=0, precision=0.002).pip)


def test_a_tall_problem_is_searched_on_few_rows_with_the_same_result(monkeypatch):
    rng = np.random.default_rng(0)
    X, age = rng.normal(size=(1200, 12)), rng.normal(size=1200)
    y = 50 + X[:, :8].sum(axis=1) + age + rng.normal(size=1200)
    X[:, 8], X[:, 9], X[:, 10] = X[:, :8].sum(axis=1) + 0.8 * X[:, 8], X[:, 11], 1.0
    target = sampling.to_target(bs.Linear(X, y, covariates=age, weights=1 + np.arange(1200) % 3))
    assert len(compression.compressed(target).offset) < 50
    few = sampling.first_search(target)
    monkeypatch.setattr(compression, "_FEWEST_ROWS", np.inf)
    every = sampling.first_search(target)
    assert set(few.subsets()[0]) == set(every.subsets()[0]) >= set(range(8))
    assert few.log_density[0] == pytest.approx(every.log_density[0], abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("family", ["logit", "poisson"])
def test_a_default_run_where_rare_events_and_rare_columns_defeat_the_expansion(family, seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.random((1500, 4)) < 0.006, rng.normal(size=(1500, 2))])
    y = response(family, -4 + X @ [3.5, 3, 2.5, 0, 0.6, 0], rng)
    model = bs.Model(X, y, family=family)
    post, exact = bs.sample(model, random_seed=0), bs.exact(model, precision=3e-3)
    assert post.info["stopped"] == "precision"
    assert ((post.pip - exact.pip).abs() < Z * np.hypot(post.mcse, exact.mcse)).all()


@pytest.mark.quick("gaussian")
@pytest.mark.parametrize("family", ["gaussian", "probit", "poisson"])
def test_a_default_run_where_columns_trade_places_with_a_small_factor(family):
    rng, item = np.random.default_rng(0), np.arange(1200) % 12
    X = np.column_stack([rng.normal(size=(12, 2))[item], rng.normal(size=(1200, 1))])
    y = response(family, X @ [0.3, 0.15, 0.07] + 0.3 * rng.normal(size=12)[item], rng)
    model = bs.Model(X, y, item, family=family)
    post, exact = bs.sample(model, random_seed=0), bs.exact(model, precision=3e-3)
    assert exact.pip[:2].between(0.05, 0.95).any()
    assert post.info["stopped"] == "precision" and bs.compare(post, exact)["z"].abs().max() < Z
