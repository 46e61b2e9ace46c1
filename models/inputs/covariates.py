"""Covariates as numbers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesieve.models.checks import InputError, listing
from bayesieve.models.inputs import data
from bayesieve.models.inputs.categories import MOST_NUMERIC_LEVELS
from bayesieve.models.inputs.labels import Levels


@dataclass(frozen=True, eq=False)
class Covariates:
    """How covariates are coded: a categorical one has a 0/1 column per level after its first."""

    columns: pd.Index
    levels: dict[Any, Levels]

    @classmethod
    def learn(cls, frame: pd.DataFrame) -> Covariates:
        """Take the categories from the training covariates."""
        text = [c for c in frame.columns if frame[c].infer_objects().dtype.kind not in "biuf"]
        for column in text:
            if not isinstance(frame[column].dtype, pd.CategoricalDtype):
                numbers = pd.to_numeric(frame[column].astype(object), errors="coerce")
                if numbers.nunique() > MOST_NUMERIC_LEVELS:
                    data.numeric("covariates", frame[[column]])
        return cls(frame.columns, {column: Levels(frame[column]) for column in text})

    def code(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The numeric matrix W."""
        coded = {}
        for column in self.columns:
            if column not in self.levels:
                coded[str(column)] = frame[column].to_numpy()
                continue
            levels = self.levels[column]
            labels = np.array(levels.name_each(frame[column], str(column)))
            if unseen := sorted(set(labels.tolist()) - set(levels.names)):
                raise InputError(
                    f"Covariate {column!r} has levels not seen in training: {listing(unseen)}. "
                    "If new levels are to be expected, pass it as groups."
                )
            coded |= {f"{column}[{level}]": labels == level for level in levels.names[1:]}
        return data.numeric("covariates", pd.DataFrame(coded, index=frame.index))
