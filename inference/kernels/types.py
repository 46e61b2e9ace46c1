"""What the kernels read and write.

Shapes use n rows, p candidate columns, k companions and K slots. Companions are the always-in
columns and the small random-effect factors, whose coefficients move together with β.
"""

from typing import NamedTuple

from bayesieve.models.checks import Array, Floats, Ints

NONE = -1
"""In place of a column: the slot is empty."""

NO_SCORE, COVER, DISTANCE, EDGES = range(4)
FIXED_G, HYPER_G, ZELLNER_SIOW = range(3)


class Prior(NamedTuple):
    """log P(γ) = by_size[|γ|] + Σ by_column + strength · f(γ), with f as in `ScoreTable`."""

    by_size: Floats
    by_column: Floats
    smallest: int
    largest: int
    kind: int
    row: Ints  # its `index`
    table: Array
    strength: float


class Factors(NamedTuple):
    """The random-effect factors, laid end to end."""

    codes: Ints  # (factors, n)
    design: Floats  # (all terms, n)
    terms: Ints  # (factors + 1,): where each starts in `design`
    effects: Ints  # (factors + 1,): ... in `State.nuisance`; the fixed effects come before
    entries: Ints  # (factors + 1,): ... in `State.covariance` and `scale`
    freedom: Floats  # (factors,): of the inverse-Wishart; an inverse-gamma(a, b) has 2a
    scale: Floats  # ... and 2b
    companion: Array  # (factors,) bool


class Target(NamedTuple):
    """The posterior to sample. Chains share it and never write to it."""

    table: Floats  # (p + k, n): X̃, then the companions
    rough: Floats  # (p, n): X̃ in single precision, for proposals only
    companions: Ints  # (k,): their places in `State.nuisance`
    response: Floats  # (n,): y, or ±1 in the probit model
    offset: Floats  # (n,): the rest of the mean, in a user's own model
    probit: bool
    learns_noise: bool
    saturates: bool  # whether the prior reaches subsets with about as many terms as rows
    g_prior: int
    fixed_precision: float
    prior: Prior
    factors: Factors
    standardised: Floats  # (p, n) with interactions, else empty
    covariate_basis: Floats  # (covariates, n), orthonormal and centred


class State(NamedTuple):
    """One chain's position."""

    subset: Ints  # (K,): the first `size` count, in any order
    size: Ints  # (1,)
    beta: Floats  # (K,)
    nuisance: Floats  # α, δ, then every U
    covariance: Floats
    noise: Floats  # (1,): σ²
    g: Floats  # (1,)
    latent: Floats  # (n,): L


class Proposal(NamedTuple):
    """What a chain learns while tuning. Any values leave the posterior as it is."""

    urn: Ints  # columns are proposed by drawing from it
    bias: Floats  # (p,): by_column + log attempt - log(the column's share of the urn)
    attempt: Floats  # (p,): the chance of trying to replace a selected column
    leftover: Floats  # (p,): a column's typical sum of squares beyond the selected ones
    curvature: Floats  # (p,): the same in the metric of the joint moves, times σ²
    weights: Floats  # (n,): each row's typical curvature of the log-likelihood, times σ²
    size: float  # the typical size
    vacancies: float  # how many empty slots compete with the filled ones at that size
    step_size: float
    jump_odds: Floats  # (mixture components, p): log odds with which a jump takes each column
    jump_empty: Floats  # (mixture components,): the log probability that it takes none


class Schedule(NamedTuple):
    """How many of each move make a sweep, and how many sweeps make a draw."""

    sweeps: int = 1
    published: int = 0
    swap: int = 0  # r/2
    collapsed: int = 0
    joint: int = 0
    joint_chance: float = 1.0  # that a sweep has its joint and Hamiltonian moves
    hamiltonian: int = 0
    jump: float = 0.0  # the chance of one
    tries: int = 1  # candidates screened per move


class Trace(NamedTuple):
    """Room for draws; the first seven fields are those of `Draws`."""

    subset: Ints
    beta: Floats
    fixed: Floats
    effects: Floats
    covariance: Floats
    sigma: Floats
    g: Floats
    accepted: Floats  # (draws, 2): subset moves accepted; mean acceptance of Hamiltonian steps
