"""What `kernels.neighbours` reads, for any draws and any columns."""

import numpy as np

from bayesieve.inference.kernels import neighbours
from bayesieve.inference.kernels.tabled.levels import Tables
from bayesieve.inference.kernels.types import NONE, Target
from bayesieve.inference.results.draws import Draws
from bayesieve.inference.sampling.clusters import clusters_of, merged
from bayesieve.inference.sampling.diagnostics import frequencies
from bayesieve.inference.sampling.tables import random_design, without_the_fixed
from bayesieve.models.checks import Floats, Ints


class Neighbours:
    """For one Gaussian target. The clusters are chosen to suit these padded `subsets`."""

    def __init__(self, target: Target, tables: Tables | None, subsets: Ints) -> None:
        self.target, self.tables, prior, p = target, tables, target.prior, target.columns
        self.response = without_the_fixed(target, target.family.data[0] - target.offset)[0]
        self.moments = target.table @ self.response if tables is None else tables.moments
        self.squares = np.vecdot(target.table, target.table) if tables is None else tables.squares
        self.Z = random_design(target, range(len(target.factors.codes)))
        self.by_size = np.full(len(prior.by_size) + 1, -np.inf)
        sizes = slice(prior.smallest, prior.largest + 1)
        self.by_size[sizes] = prior.by_size[sizes]
        clusters = merged(clusters_of(target, tables, frequencies(subsets, p)), subsets)
        self.clusters = np.where(clusters == NONE, np.arange(p), clusters)
        if prior.smallest == prior.largest:  # a column can only take another's place
            self.clusters[:] = 0

    def terms(self, draws: Draws, columns: Ints) -> Floats:
        """(draws, columns), for sorted columns. A cluster counts as its part among them."""
        target, tables, p = self.target, self.tables, self.target.columns
        order = np.argsort(self.clusters[columns], kind="stable")
        wanted, held = columns[order], np.unique(draws.subset[draws.subset >= 0])
        place, row = np.full((2, p), NONE)
        place[wanted], row[held] = np.arange(len(wanted)), np.arange(len(held))
        if tables is None:
            others = target.table[:p] if len(columns) == p else target.table[columns]
            cross = np.take(target.table[held] @ others.T, order, axis=1)
        else:
            cross = tables.gram[np.ix_(held, wanted)]
        listed, clusters = np.append(held, wanted), self.clusters[wanted]
        loadings = np.empty((len(listed), 0))
        if draws.effects.size:
            loadings = np.ascontiguousarray(target.table[listed] @ self.Z.T)
        given = neighbours.Columns(
            wanted=wanted,
            starts=clusters.searchsorted(clusters),
            ends=clusters.searchsorted(clusters, side="right"),
            place=place,
            row=row,
            cross=np.ascontiguousarray(cross),
            gram=np.empty((0, 0)) if tables is None else tables.gram,
            table=target.table,
            squares=self.squares,
            moments=self.moments,
            loadings=loadings,
            by_size=self.by_size,
            by_column=target.prior.by_column,
            freedom=target.total_weight + self.Z.shape[0] - target.factors.effects[0],
        )
        subsets, effects = (
            draws.subset.astype(np.int64, order="C"),
            np.array(draws.effects, order="C"),
        )
        found = neighbours.terms(given, subsets, draws.g.copy(), effects, self._totals(draws))
        return found[:, np.argsort(order)]

    def _totals(self, draws: Draws) -> Floats:
        """The sum of squares of y - ZU beyond α and δ, plus U'A⁻¹U."""
        factors, Z, effects = self.target.factors, self.Z, draws.effects
        totals = np.full(len(effects), self.response @ self.response)
        if not effects.size:
            return totals
        basis = np.linalg.qr(self.target.table[self.target.columns :][: factors.effects[0]].T)[0]
        totals += np.vecdot(effects @ (Z @ Z.T) - 2 * (Z @ self.response), effects)
        totals -= np.square(effects @ (Z @ basis)).sum(axis=1)
        places = factors.effects - factors.effects[0]
        for f in range(len(factors.codes)):
            covariance = draws.covariance[:, factors.entries[f] : factors.entries[f + 1]]
            width = int(covariance.shape[1] ** 0.5)
            by_level = effects[:, places[f] : places[f + 1]].reshape(len(totals), -1, width)
            precision = np.linalg.inv(covariance.reshape(-1, width, width))
            totals += (by_level @ precision * by_level).sum(axis=(1, 2))
        return totals
