"""The tabled fit against dense algebra, and its steps on the scales against quadrature."""

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import invgamma

import bayesieve as bs
from bayesieve.inference.kernels.tabled import fit as fits
from bayesieve.inference.kernels.tabled.levels import integrated
from bayesieve.inference.kernels.tabled.scales import mixed_moves
from bayesieve.inference.kernels.types import Schedule
from bayesieve.inference.sampling.chain import Chain
from bayesieve.inference.sampling.tables import tables_of
from bayesieve.inference.sampling.target import to_target

pytestmark = pytest.mark.slow  # they compile the parts of a sweep on their own

N = 60
LABELS = [np.arange(N) % 4, np.arange(N) // 2]


class Problem:
    def __init__(self, p, labels):
        self.rng = np.random.default_rng(p)
        X = self.rng.normal(size=(N, p))
        X[:, 0] = self.rng.normal(size=4)[LABELS[0]]
        self.y = (
            X[:, :3].sum(axis=1) + self.rng.normal(size=30)[LABELS[1]] + self.rng.normal(size=N)
        )
        self.model = bs.Linear(
            X, self.y, groups=labels or None, prior=bs.Uniform(8), variance_prior=(3, 2)
        )
        self.target = to_target(self.model)
        self.chain = Chain.start(self.rng, self.target, 0)
        self.tables, self.state = tables_of(self.target, self.chain.expansion), self.chain.state
        self.sharing = [1.0 * np.equal.outer(codes, codes) for codes in labels]

    def fit(self, subset, spare=0):
        levels, g = integrated(self.target, self.tables, self.state), self.state.g[0]
        return fits.fitted(self.target, self.tables, levels, self.state, subset, g, spare)

    def moved(self, fit, share, moves):
        plan, known = Schedule(scale_share=share, tries=3), (self.target, self.tables)
        return mixed_moves(self.rng, *known, self.chain.proposal, plan, self.state, fit, moves)[0]

    def dense(self, subset, g, variances):
        """log p(y | γ, g, variances) up to a constant, from the covariance of y."""
        basis = np.linalg.qr(self.target.table[subset].T)[0]
        covariance = np.eye(N) + g * basis @ basis.T
        covariance += sum(map(np.multiply, variances, self.sharing, strict=True))
        contrasts = np.linalg.svd(np.ones((N, 1)))[0][:, 1:]
        covariance, y = contrasts.T @ covariance @ contrasts, self.y @ contrasts
        squares = y @ np.linalg.solve(covariance, y)
        return -(np.linalg.slogdet(covariance)[1] + (N - 1) * np.log(squares)) / 2


@pytest.mark.parametrize("labels", [[], LABELS[:1], LABELS], ids=["none", "small", "crossed"])
@pytest.mark.parametrize("p", [8, 130])
def test_an_updated_fit_has_the_evidence_of_dense_algebra(p, labels):
    problem, gaps, seen = Problem(p, labels), [], set()
    fit, state = problem.fit(np.arange(3), spare=200), problem.state
    for _ in range(20):
        fit = problem.moved(fit, 0.3, 10)
        subset, effects = fit.rows[fit.k :][: fit.size[0]], np.diff(problem.target.factors.effects)
        ours = fits.log_evidence(fit) - effects @ np.log(state.covariance) / 2
        gaps.append(ours - problem.dense(subset, state.g[0], state.covariance))
        seen.add(frozenset(subset))
    assert len(seen) > 3 and np.ptp(gaps) < 1e-7


def test_steps_on_the_scales_alone_sample_their_posterior():
    problem, subset = Problem(8, LABELS), np.arange(3)
    axes = np.linspace(1, 7, 22), np.linspace(-3, 3, 22), np.linspace(-3, 2, 22)
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3)
    logs = [problem.dense(subset, g, variances) for g, *variances in np.exp(grid)]
    logs += problem.model.slab.log_density(grid[:, 0])
    logs += (invgamma(3, scale=2).logpdf(np.exp(grid[:, 1:])) + grid[:, 1:]).sum(axis=1)
    fit, drawn = problem.fit(subset), []
    for _ in range(4000):
        fit = problem.moved(fit, 1.0, 200)
        drawn.append(np.log([*problem.state.g, *problem.state.covariance]))
    batches = np.reshape(drawn, (40, -1, 3)).mean(axis=1)
    errors = batches.std(axis=0, ddof=1) / np.sqrt(len(batches))
    assert errors.max() < 0.02
    assert (np.abs(batches.mean(axis=0) - softmax(logs) @ grid) < 4.5 * errors).all()


def test_a_step_on_a_scale_does_not_depend_on_the_order_of_the_columns():
    """Or a batch with slot moves, which change that order, would not be reversible."""
    ends = []
    for subset in np.array([[0, 1, 2], [2, 0, 1]]):
        problem = Problem(8, LABELS[:1])
        problem.state.noise[0], start = 1e-24, problem.state.covariance[0]  # so no new noise
        fit = problem.fit(subset)
        count, (mean, deviation) = fit.k + 3, fit.whitened[:, : fit.k + 3]
        deviation[:] = np.triu(fit.metric[:count, :count]) @ np.sin(fit.rows[:count]) - mean
        fit = problem.moved(fit, 1.0, 30)
        fits.place(problem.target, problem.tables, fit, problem.state, np.empty(0))
        ends.append([*problem.state.nuisance, *problem.state.beta[np.argsort(subset)]])
        assert problem.state.covariance[0] != pytest.approx(start)
    np.testing.assert_allclose(*ends, atol=1e-7)
