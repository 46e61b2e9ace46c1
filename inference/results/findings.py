"""The separate findings in a result, read from its inclusion probabilities alone."""

from dataclasses import dataclass

import numpy as np

from bayesieve.models.checks import Array, Floats, Ints
from bayesieve.models.model import Candidates

LEAST_SHARE = 0.005
"""A less probable column is no part of a finding: a credible set holds at most 100."""

_MOST_SHARING = 500
"""Only this many of the most probable columns are compared with each other."""

_ALIKE = 0.5
"""Columns with this correlation may share a finding, as in a credible set."""


@dataclass(frozen=True, eq=False)
class Findings:
    """A finding is a column, or a group of twins, that is more probably in than out."""

    pip: Floats
    columns: Ints  # that may hold part of a finding, the most probable first
    alike: Array  # (columns, columns)
    leaders: Ints  # sorted: one column for each finding, so a typical subset

    @classmethod
    def of(cls, model: Candidates, pip: Floats) -> Findings:
        """Each finding takes up to one unit of probability, from its leader and then its twins."""
        columns = np.argsort(-pip, kind="stable")[:_MOST_SHARING]
        columns = columns[pip[columns] >= LEAST_SHARE]
        spans = model.design.spans(columns)
        alike = spans.correlations(spans) >= _ALIKE
        left, leaders = pip[columns], []
        for at, near in enumerate(alike):
            if left[at] > 0 and left[near].sum() > 0.5:
                leaders.append(columns[at])
                lacking = 1 - left[at]
                left[at] = 0
                if (shared := left[near].sum()) > 0:
                    left[near] *= max(1 - lacking / shared, 0)
        return cls(pip, columns, alike, np.sort(np.array(leaders[: model.sizes[-1]], np.intp)))

    def with_twins(self, some: list[int]) -> list[int]:
        """These columns and those like them, the most probable first."""
        near = self.alike[np.isin(self.columns, some)].any(axis=0)
        return [int(column) for column in self.columns[near]]
