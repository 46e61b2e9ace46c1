"""What the kernels read and write.

Shapes use n rows, p candidate columns, k companions and K slots. Companions are the always-in
columns and the small random-effect factors, whose coefficients move together with β.

Where columns come in terms (see `Target.layout`), the prior, the explanations and the choice of
what to propose count terms. The state, the trace and all algebra count columns.
"""

from typing import NamedTuple

from bayesieve.inference.kernels.cover import CoverFunction
from bayesieve.inference.kernels.likelihood import FamilyKernel
from bayesieve.models.checks import Array, Floats, Ints

NONE = -1
"""In place of a column: the slot is empty."""

COVER, DISTANCE, EDGES = range(3)

KIND, START, ROWS, WIDTH, FIRST_TERM, END_TERM = range(6)
"""The columns of `PriorTables.sources`."""


class PriorTables(NamedTuple):
    """log P(γ) = by_size[|γ|] + Σ by_column + log Σ exp(log_weight + strength · f(γ)).

    Each term of the last sum has the f of its source, as in `ScoreTable`. Without a source the sum
    is left out.
    """

    by_size: Floats
    by_column: Floats
    smallest: int
    largest: int
    sources: Ints  # (sources, 6): each one's kind, and its places in `tables` and `terms`
    rows: Ints  # (sources, p): each one's `index`
    tables: Array  # flat, and end to end
    terms: Floats  # (terms, 2): log_weight and strength
    cover: CoverFunction


class SlabTable(NamedTuple):
    """The log density of log g, at even steps from `start`. It is empty if g is fixed."""

    log_density: Floats
    start: float
    step: float
    first: float  # g, or where a chain starts to learn it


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
    """The posterior to sample. Chains share it and never write to it.

    With weights, every row of the design and of η is multiplied by the root of its weight. So plain
    sums of squares are the weighted ones, and only the family's function knows of weights.
    """

    columns: int  # p
    total_weight: float  # n, with each row counted as often as its weight says
    table: Floats  # (p + k, n): X̃, then the companions
    single: Floats  # (p, n): for proposals only: X̃ in single precision, each term orthonormal
    companions: Ints  # (k,): their places in `State.nuisance`
    family: FamilyKernel
    offset: Floats  # (n,): the part of η that is not sampled here
    intercept_centre: float  # the part of `offset` that is α's: its prior mean, or a start
    phantoms: int  # 1 if the first fixed effect is an α that the likelihood ignores, else 0
    learns_noise: bool
    noise_varies: bool  # whether a Gaussian σ² is learned here, or by another step of a PyMC model
    saturates: bool  # whether the prior reaches subsets with about as many terms as rows
    slab: SlabTable
    fixed_precision: float
    prior: PriorTables
    factors: Factors
    standardised: Floats  # (p, n) with interactions, else empty
    covariate_basis: Floats  # (covariates, n), orthonormal and centred
    layout: Ints  # of the terms, as in `Terms`; empty if each is one column


class State(NamedTuple):
    """One chain's position."""

    subset: Ints  # (K,): the first `size` count, in any order
    size: Ints  # (1,)
    beta: Floats  # (K,)
    nuisance: Floats  # α, δ, then every U
    covariance: Floats
    noise: Floats  # (1,): φ, which is σ² or 1
    g: Floats  # (1,)
    parameters: Floats  # the family's own, all positive
    latent: Floats  # (n,): L, or y where that is Gaussian

    def copy(self) -> State:
        """With arrays of its own."""
        return State._make([part.copy() for part in self])


class Proposal(NamedTuple):
    """What a chain learns while tuning. Any values leave the posterior as it is."""

    lookup: Ints  # a column is proposed by drawing an entry, so its chance is its share of them
    clusters: Ints  # (p, 2): where the entries of each column's cluster start and end
    bias: Floats  # (p,): by_column + log refill_chance - log(the column's share of `lookup`)
    refill_chance: Floats  # (p,): of trying to replace a selected column
    leftover: Floats  # (p,): a column's typical sum of squares beyond the selected ones
    curvature: Floats  # (p,): the same in the metric of the joint moves, times φ
    weights: Floats  # (n,): each row's typical curvature of the log-likelihood, times φ
    size: float  # the typical size
    vacancies: float  # how many empty slots compete with the filled ones at that size
    step_size: float
    redraw_odds: Floats  # (2, p): log odds of taking each column, by the prior and as learned
    redraw_rows: Ints  # (mixture components,): which of those a redraw follows
    redraw_shifts: Floats  # (mixture components,): what it adds to them
    redraw_empty: Floats  # (mixture components,): the log probability that it takes none


class Explanations(NamedTuple):
    """m subsets that no change of one column improves. Any values leave the posterior as it is.

    Each of an explanation's S slots has up to C options: its own column, then stand-ins.
    """

    options: Ints  # (m, S, C): columns, padded with NONE
    chances: Floats  # (m, S, C): what a slot's chances leave of 1 is that of staying empty
    log_density: Floats  # (m,): the approximate log posterior of holding its own columns
    log_mass: Floats  # (m,): ... or stand-ins for them
    log_g: Floats  # (m,): the typical log g

    def subsets(self) -> list[Ints]:
        """Each one's own columns."""
        return [slots[slots != NONE] for slots in self.options[:, :, 0]]


class Schedule(NamedTuple):
    """How many of each move make a sweep, and how many sweeps make a draw."""

    sweeps: int = 1
    gibbs: bool = True  # whether a sweep has the moves that need a Gaussian latent variable
    published: int = 0
    swap: int = 0  # r/2
    collapsed: int = 0
    redraw: float = 0.0  # the chance of one
    joint: int = 0
    joint_chance: float = 1.0  # that a sweep has its moves under the likelihood itself
    hamiltonian: int = 0
    rescale: int = 0
    collapsed_jumps: int = 0  # between explanations
    joint_jumps: int = 0
    jump_every: int = 1  # sweeps
    tabled: int = 0  # moves by tables; for a Gaussian y they make the whole sweep
    scale_share: float = 0.0  # of those, the steps on g or a variance; the rest are slot moves
    tries: int = 1  # candidates screened per move
    fitted: int = 0  # moves of a term of several columns, by a normal approximation
    collapsed_with_parents: int = 0  # moves of an interaction with its main effects
    fitted_with_parents: int = 0


class Trace(NamedTuple):
    """Room for draws: the fields of `Draws`, and what tuning learns from."""

    subset: Ints
    beta: Floats
    fixed: Floats
    effects: Floats
    covariance: Floats
    sigma: Floats
    g: Floats
    parameters: Floats
    acceptance: Floats  # the mean acceptance probability of a draw's Hamiltonian steps, or NaN
