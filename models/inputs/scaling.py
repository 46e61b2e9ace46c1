"""Standardising the columns within each study, and new samples as the training samples were."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesieve.models.checks import Array, Floats, InputError, Ints, listing
from bayesieve.models.inputs.labels import Levels

FEWEST_TO_SCALE = 5
"""The fewest samples from which a new study's means and standard deviations are estimated."""

ALREADY_SCALED = "(already standardised)"
"""The study of training rows whose raw values are not known."""


@dataclass(frozen=True, eq=False)
class Scales:
    """Each study's mean and standard deviation of each column.

    Given as a model's `standardize_within`, it says that X has been scaled by them already.
    """

    name: str
    studies: list[Any]
    columns: pd.Index
    mean: Floats  # (studies, p)
    sd: Floats  # (studies, p); inf where a column is constant, and so becomes 0
    unscaled: Array  # (p,): the columns that are left as they are

    @classmethod
    def learn(cls, table: pd.DataFrame, labels: pd.Series) -> Scales:
        """The scales of training rows."""
        X = table.to_numpy()
        name = labels.name if isinstance(labels.name, str) else "group"
        names = np.array(Levels(labels).name_each(labels, name))
        studies, first, counts = np.unique(names, return_index=True, return_counts=True)
        if counts.min() < 2:
            raise InputError(
                f"Group {listing(studies[counts < 2])} has one sample, so it cannot be "
                "standardised."
            )
        moments = np.array([_moments(X[names == study]) for study in studies])
        mean, sd = moments[:, 0], moments[:, 1]
        # These describe the studies themselves, and standardising would erase them.
        unscaled = np.isinf(sd).all(axis=0) & (np.ptp(X, axis=0) > 0)
        return cls(name, labels.iloc[first].tolist(), table.columns, mean, sd, unscaled)

    def of_columns(self, columns: pd.Index) -> Scales:
        """The scales of these columns, in their order."""
        if ((at := self.columns.get_indexer(columns)) < 0).any():
            raise InputError(
                f"The saved scales lack the columns {listing(columns[at < 0])}. Build the model "
                "from the raw data, with standardize_within=."
            )
        return replace(
            self,
            columns=columns,
            mean=self.mean[:, at],
            sd=self.sd[:, at],
            unscaled=self.unscaled[at],
        )

    def apply(self, X: Floats, labels: pd.Series, columns: Ints | slice = slice(None)) -> Floats:
        """A known study is scaled as in training, and a new one by its own samples."""
        levels = Levels(self.studies)
        known = {levels.find(study): at for at, study in enumerate(self.studies)}
        names = np.array(levels.name_each(labels, self.name))
        scaled = X.copy(order="F")
        for study in set(names.tolist()) - {ALREADY_SCALED}:
            rows = names == study
            if study in known:
                mean, sd = self.mean[known[study], columns], self.sd[known[study], columns]
            elif rows.sum() >= FEWEST_TO_SCALE:
                mean, sd = _moments(X[rows])
            else:
                raise InputError(
                    f"{self.name} {study!r} was not in training and has {rows.sum()} samples, too "
                    f"few to standardise. Give at least {FEWEST_TO_SCALE}; better, all of them."
                )
            scaled[rows] = np.where(self.unscaled[columns], X[rows], (X[rows] - mean) / sd)
        return scaled

    def apply_to(self, table: pd.DataFrame, labels: pd.Series) -> Floats:
        """`apply`, by name. A column that has no scales is left as it is."""
        at, values = self.columns.get_indexer(table.columns), table.to_numpy()
        if (at >= 0).all():
            return self.apply(values, labels, at)
        values = values.copy(order="F")
        values[:, at >= 0] = self.apply(values[:, at >= 0], labels, at[at >= 0])
        return values

    def warnings(self) -> list[str]:
        """What became of the columns that are constant within a study."""
        messages, constant = [], np.isinf(self.sd)
        if self.unscaled.any():
            messages.append(
                f"These columns are constant within every level of {self.name!r}, so they are "
                f"left unstandardised: {listing(self.columns[self.unscaled])}."
            )
        if (partly := constant.any(axis=0) & ~constant.all(axis=0)).any():
            messages.append(
                f"These columns are constant within some levels of {self.name!r}, and become 0 "
                f"there, whatever their value: {listing(self.columns[partly])}."
            )
        return messages


def _moments(X: Floats) -> tuple[Floats, Floats]:
    return X.mean(axis=0), np.where(np.ptp(X, axis=0) > 0, X.std(axis=0, ddof=1), np.inf)
