"""`standardize_within`, as a function and in a model: the study of each row, old or new."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from bayesieve.models.checks import InputError, warn
from bayesieve.models.effects import RandomEffect
from bayesieve.models.inputs import data
from bayesieve.models.inputs.labels import Levels
from bayesieve.models.inputs.scaling import ALREADY_SCALED, Scales


class Studies(RandomEffect):
    """Each row's study, carried in `groups=` beside the random effects. It is no effect itself."""


@dataclass(frozen=True, eq=False)
class Standardization:
    """A model's standardisation: its scales, and the study of each training row."""

    scales: Scales
    labels: pd.Series
    learned: bool

    @classmethod
    def of(cls, given: Any, X: pd.DataFrame) -> Standardization:
        """From the argument `standardize_within`."""
        labels = study_labels(given, X.index)
        if isinstance(given, Scales):
            return cls(given.of_columns(X.columns), labels, learned=False)
        return cls(Scales.learn(X, labels), labels, learned=True)

    @property
    def argument(self) -> pd.Series | Scales:
        """What `of` builds this from."""
        return self.labels if self.learned else self.scales

    def source(self, trained: tuple[RandomEffect, ...]) -> tuple[int, int] | None:
        """The random effect, and its column, that holds the studies too."""
        own = Levels(self.labels)
        studies = [own.find(label) for label in self.labels]
        for number, effect in enumerate(trained):
            columns = () if effect.groups is None else effect.groups.items()
            for position, (name, column) in enumerate(columns):
                if self.learned and [own.find(label) for label in column] == studies:
                    return number, position
                if not self.learned and name == self.scales.name:
                    return number, position
        return None

    def split(
        self, given: tuple[RandomEffect, ...], count: int
    ) -> tuple[pd.Series | None, tuple[RandomEffect, ...]]:
        """From the `groups=` of new rows: any studies given beside the `count` random effects."""
        if len(given) != count + 1:
            return None, given
        names: list[list[Any]] = [
            [] if e.groups is None else e.groups.columns.tolist() for e in given
        ]
        at = max((i for i, name in enumerate(names) if name == [self.scales.name]), default=count)
        if len(names[at]) != 1:
            return None, given
        return given[at].groups.iloc[:, 0], given[:at] + given[at + 1 :]

    def among(self, given: tuple[RandomEffect, ...], trained: tuple[RandomEffect, ...]) -> Any:
        """The studies of new rows, from their random effects in the training order."""
        source = self.source(trained)
        if source is not None and given:
            number, position = source
            table = given[number].groups
            if table is not None and position < table.shape[1]:
                return table.iloc[:, position]
        where = ", after those of the random effects" if trained and source is None else ""
        raise InputError(
            f"This model standardises X within {self.scales.name!r}. Give raw values, and each "
            f"new row's {self.scales.name} in groups={where}."
        )


def study_labels(given: Any, rows: pd.Index) -> pd.Series:
    """Of the training rows, from the argument `standardize_within`."""
    if isinstance(given, Scales):
        return pd.Series(ALREADY_SCALED, rows, name=given.name)
    if pd.api.types.is_scalar(given):
        raise InputError(f"standardize_within takes one label per row, not {given!r}.")
    return data.vector("standardize_within", given, rows)


def standardize_within(X: Any, groups: Any) -> pd.DataFrame:
    """Give each column mean 0 and standard deviation 1 within each group.

    To fit studies that were measured on different scales, prefer the models' argument
    `standardize_within=`, which scales new samples too. A column that is constant within every
    group is left as it is, and one that is constant within some becomes 0 there. Both give a
    warning.

    Examples
    --------
    >>> bs.standardize_within([[1.0], [3.0], [10.0], [30.0]], list("aabb"))[0].round(2).tolist()
    [-0.71, 0.71, -0.71, 0.71]
    """
    frame = data.measurements("X", data.as_frame("X", X))
    rows = data.row_labels(X, groups)
    labels = data.vector("groups", groups, frame.index if rows is None else rows)
    if len(labels) != len(frame):
        raise InputError(f"groups has {len(labels):,} rows, but X has {len(frame):,}.")
    scales = Scales.learn(frame, labels)
    warn(scales.warnings())
    scaled = scales.apply(frame.to_numpy(), labels)
    return pd.DataFrame(scaled, labels.index, frame.columns, copy=False)
