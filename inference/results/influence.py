"""Findings that rest on one row.

A rare or skewed column that meets one extreme response gets a probability near 1, though all
other rows say nothing for it. So a finding is weighed again without the rows that favour it most,
beside the other findings. It takes a few fits of single subsets, and no pass over the posterior.
"""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from scipy.special import logit

from bayesieve.inference.results.draws import Draws
from bayesieve.inference.results.findings import LEAST_SHARE, Findings
from bayesieve.inference.results.subset_fit import SubsetFit, SubsetFitter
from bayesieve.models.checks import listing
from bayesieve.models.model import Regression

_LARGE_LOSS = np.log(100)
"""A row must carry this much of the log Bayes factor. With Gaussian noise a single row seldom does,
so a borderline finding stays. A higher limit would let outliers by where the columns are few."""

_SOME_EVIDENCE = 1.0
"""A log Bayes factor below this is no finding, however much the prior favours the column."""

_SUSPECTS, _SUSPECT_SHARE, _SUSPECT_GAIN = 3, 0.1, _LARGE_LOSS / 2
"""How many rows are tried at most. A row's gain in log-likelihood is roughly what its loss costs,
so it needs no trial if that is below this share of the column's whole gain, or below this much."""

_SUREST = 0.999
"""A sampled probability says no more than this about the odds."""


class Influence:
    """Checks the columns of one result, each once and only when asked.

    `draws` give the g and the variances that go with the findings.
    """

    def __init__(self, model: Regression, findings: Findings, draws: Draws) -> None:
        self.model, self.findings, self.pip = model, findings, findings.pip
        self._leaders = frozenset(findings.leaders.tolist())
        self._fitter = SubsetFitter(model, draws)
        self._rows: dict[int, int | None] = {}
        self._fits: dict[tuple[frozenset[int], int | None], SubsetFit] = {}

    def decisive_row(self, column: int) -> int | None:
        """The position of the row on which the column rests, if there is one."""
        if column not in self._rows:
            self._rows[column] = self._search(column) if self.pip[column] >= LEAST_SHARE else None
        return self._rows[column]

    @cached_property
    def fragile(self) -> list[int]:
        """The findings that rest on one row, with the columns that share them."""
        probable = np.flatnonzero(self.pip > 0.5).tolist()
        return self.among(self.findings.with_twins(self.among(self._leaders.union(probable))))

    def among(self, columns: Iterable[int]) -> list[int]:
        """Those of the columns that rest on one row."""
        return [column for column in columns if self.decisive_row(column) is not None]

    def warnings(self, columns: Iterable[int]) -> list[str]:
        """One message for each row on which some of these columns rest."""
        by_row: dict[int, list[int]] = {}
        for column in columns:
            if (row := self.decisive_row(column)) is not None:
                by_row.setdefault(row, []).append(column)
        return [self._warning(row, resting) for row, resting in by_row.items()]

    def _warning(self, row: int, columns: list[int]) -> str:
        noun, pronoun = ("column", "it") if len(columns) == 1 else ("columns", "them")
        remedy = "transform a skewed column"
        if self.model.labels is None:
            remedy = "transform a skewed response or column (by logarithms or ranks)"
        return (
            f"The evidence for {noun} {listing(self.model.columns[columns])} rests on one row, "
            f"{listing(self.model.X.index[[row]])}. Lists and credible sets leave {pronoun} out; "
            "probabilities and predictions still count that row. Check it for an error. If it is "
            f"right, {remedy}, or collect more rows like it."
        )

    def _search(self, column: int) -> int | None:
        """Try the few rows that do most for the column. It must fall, and not merely dip."""
        others = self._companions(column)
        both = others | {column}
        gains = self._fit(both).by_row - self._fit(others).by_row
        whole = self._log_bayes_factor(both, others)
        # The result's own odds count its knowledge too, but they saturate.
        odds = max(whole + self._prior_odds(column, others), logit(min(self.pip[column], _SUREST)))
        for row in np.argsort(-gains, kind="stable")[:_SUSPECTS]:
            if gains[row] < max(_SUSPECT_SHARE * gains.sum(), _SUSPECT_GAIN):
                break
            left = self._log_bayes_factor(both, others, int(row))
            lost = whole - left
            if lost > _LARGE_LOSS and (lost > odds or left < _SOME_EVIDENCE):
                return int(row)
        return None

    def _companions(self, column: int) -> frozenset[int]:
        """The other findings, less the one for which this column stands in, if it does."""
        leaders = self._leaders
        if column in leaders or not leaders:
            return leaders - {column}
        listed, design = self.findings.leaders, self.model.design
        likeness = design.spans(listed).correlations(design.spans(np.array([column])))[:, 0]
        rival = int(listed[likeness.argmax()])
        rest = leaders - {rival}
        if len(leaders) == self.model.sizes[-1]:
            return rest
        beside = self._log_bayes_factor(leaders | {column}, rest | {column})
        return leaders if beside + self._prior_odds(rival, rest | {column}) > 0 else rest

    def _prior_odds(self, column: int, others: frozenset[int]) -> float:
        """The log odds of adding the column, under the base prior."""
        prior, sizes = self.model.subset_prior, self.model.sizes
        if len(sizes) == 1:  # a column can only take another's place
            return float(logit(min(sizes[0] / len(self.pip), _SUREST)))
        size = min(len(others), sizes[-1] - 1)
        return float(prior.by_size[size + 1] - prior.by_size[size] + prior.by_column[column])

    def _fit(self, subset: frozenset[int], without: int | None = None) -> SubsetFit:
        if (subset, without) not in self._fits:
            columns = self.model.design.terms.columns(np.array(sorted(subset), np.intp))
            self._fits[subset, without] = self._fitter.fit(columns, without)
        return self._fits[subset, without]

    def _log_bayes_factor(
        self, subset: frozenset[int], against: frozenset[int], without: int | None = None
    ) -> float:
        return self._fit(subset, without).log_evidence - self._fit(against, without).log_evidence
