"""The weights and the offset: one number for each row."""

from typing import Any

import numpy as np
import pandas as pd

from bayesieve.models.checks import Floats, InputError, listing
from bayesieve.models.inputs import data


def _numbers(name: str, values: Any, rows: pd.Index) -> Floats:
    if isinstance(values, str):
        raise InputError(f"{name} takes one number per sample, not the name of a column.")
    if np.ndim(values) == 0:
        values = np.full(len(rows), values)
    return data.numeric(name, data.vector(name, values, rows).to_frame()).to_numpy()[:, 0]


def offset(values: Any, rows: pd.Index) -> Floats | float:
    """(n,), or 0 if there is none."""
    return 0.0 if values is None else _numbers("offset", values, rows)


def weights(values: Any, rows: pd.Index, fewest: int) -> Floats:
    """(n,): how often each row counts. At least `fewest` rows must."""
    if values is None:
        return np.ones(len(rows))
    counts = _numbers("weights", values, rows)
    if (negative := counts < 0).any():
        raise InputError(
            f"weights has negative values, such as {counts[negative][0]:g}, in rows "
            f"{listing(rows[negative])}. A weight is how many times its row counts."
        )
    if min(counts.sum(), np.count_nonzero(counts)) < fewest:
        raise InputError(
            f"The weights add up to {counts.sum():g}, on {np.count_nonzero(counts):,} rows, but "
            f"the model needs {fewest}. A weight is how many times its row counts: scale shares "
            "so that they add up to the number of samples."
        )
    return counts
