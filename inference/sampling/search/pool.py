"""The columns that a search works on, as one least-squares problem.

Near the empty subset's mode any likelihood is a weighted regression. The always-in columns and
the random effects are regressed out of it, so that scouts see plain columns and a response.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from bayesieve.inference.kernels import linalg
from bayesieve.inference.kernels.density import effect_precision, linear_predictor
from bayesieve.inference.kernels.types import Target
from bayesieve.inference.sampling.search.evidence import Mode
from bayesieve.models.checks import Floats, Ints
from bayesieve.models.projection import blocks

_LOOSER = 10.0
"""The effects' variances count this many times, as a better fit would leave them in σ² units."""

_LEAST_WEIGHT = 0.01
"""Of a row, as a share of the mean. The working response is its slope over its weight."""

_RIDGE = 1e-10
"""A share of the diagonal. Beside huge counts the prior that tells α from U is lost to rounding."""


@dataclass(frozen=True, eq=False)
class Pool:
    """P columns. `whitened` and `response` have a row for each sample and each random effect."""

    columns: Ints  # (P,), sorted
    table: Floats  # the target's
    whitened: Floats
    squares: Floats  # (P,): of `whitened`
    response: Floats
    samples: float  # how many the rows stand for
    _products: dict[int, Floats] = field(default_factory=dict)

    @classmethod
    def of(cls, target: Target, empty: Mode, columns: Ints) -> Pool:
        """The problem on these columns, with weights that average 1."""
        weights = np.maximum(empty.weights, _LEAST_WEIGHT * empty.weights.mean())
        response = linear_predictor(target, empty.state) - target.offset + empty.slope / weights
        unit, n = weights.mean(), len(response)
        nuisance = _nuisance(target, empty, np.sqrt(weights / unit), unit * empty.state.noise[0])
        both = np.zeros((len(columns) + 1, nuisance.shape[0]))
        for some in blocks(len(columns), n):
            both[some, :n] = target.table[columns[some]]
        both[-1, :n] = response
        both[:, :n] *= np.sqrt(weights / unit)
        if nuisance.shape[1]:
            if isinstance(nuisance, np.ndarray):
                basis = np.linalg.qr(nuisance)[0]
                loadings = both @ basis
                for some in blocks(*both.shape):
                    both[some] -= loadings[some] @ basis.T
            else:
                gram = nuisance.T @ nuisance
                normal = splu((gram + sparse.diags_array(_RIDGE * gram.diagonal())).tocsc())
                for some in blocks(*both.shape):
                    both[some] -= (nuisance @ normal.solve(nuisance.T @ both[some].T)).T
        whitened, samples = both[:-1], both.shape[1] + target.total_weight - len(response)
        squares = np.vecdot(whitened, whitened)
        return cls(columns, target.table, whitened, squares, both[-1], samples)

    @cached_property
    def moments(self) -> Floats:
        """(P,): the columns' inner products with the response."""
        return self.whitened @ self.response

    def slopes(self, fit: Mode) -> Floats:
        """(P,): the slope in each column's coefficient, at this fit."""
        slopes = np.empty(len(self.columns))
        linalg.cross(self.table, self.columns, fit.slope, slopes)
        return slopes

    def gram(self, positions: Ints) -> Floats:
        """These columns' inner products with each other, without a copy of them all."""
        gram = np.zeros((len(positions), len(positions)))
        for rows in blocks(len(self.response), len(positions)):
            part = self.whitened[positions, rows]
            gram += part @ part.T
        return gram

    def products(self, positions: Ints) -> Floats:
        """(positions, P): these columns' inner products with all. Climbs ask for the same often."""
        if new := [at for at in positions.tolist() if at not in self._products]:
            self._products.update(zip(new, self.whitened[new] @ self.whitened.T, strict=True))
        rows = [self._products[at] for at in positions.tolist()]
        return np.reshape(rows, (len(positions), len(self.columns)))

    def in_single(self, positions: Ints, lengths: Floats) -> Floats:
        """These columns of `whitened` over these lengths, with no copy in double precision."""
        scaled = np.empty((len(positions), len(self.response)), np.float32)
        for some in blocks(*scaled.shape):
            scaled[some] = self.whitened[positions[some]] / lengths[some, None]
        return scaled

    def positions(self, columns: Ints) -> Ints:
        """Where these columns are in the pool."""
        return np.searchsorted(self.columns, columns)


def _nuisance(target: Target, empty: Mode, roots: Floats, unit: float) -> Floats | sparse.csc_array:
    """The weighted design of α, δ and U, over rows that stand for U's prior.

    It is dense if all its columns are companions, where sparse algebra would be mostly overhead.
    """
    factors, n, fixed = target.factors, len(roots), int(target.factors.effects[0])
    samples = np.arange(n)
    rows, columns = [np.tile(samples, fixed)], [np.repeat(np.arange(fixed), n)]
    values = [(target.table[target.columns :][:fixed] * roots).ravel()]
    for f, codes in enumerate(factors.codes):
        own = np.arange(factors.effects[f], factors.effects[f + 1])
        precision = effect_precision(factors, f, empty.state).diagonal() / (_LOOSER * unit)
        for term, design in enumerate(factors.design[factors.terms[f] : factors.terms[f + 1]]):
            rows.append(samples)
            columns.append(own[codes * len(precision) + term])
            values.append(design * roots)
        rows.append(n + own - fixed)
        columns.append(own)
        values.append(np.resize(np.sqrt(precision), len(own)))
    shape = n + int(factors.effects[-1]) - fixed, int(factors.effects[-1])
    cells = np.concatenate(rows), np.concatenate(columns)
    matrix = sparse.coo_array((np.concatenate(values), cells), shape)
    return matrix.toarray() if factors.companion.all() else matrix.tocsc()
