"""Numbers that travel with a trace, so that a PyMC model can tell whether the trace is its own.

They are floats, which hold 32 bits exactly: ArviZ's plots fail on a constant integer.
"""

import zlib

import numpy as np

from bayesieve.models.model import Candidates


def of_columns(model: Candidates) -> float:
    """Changes with the names and order of the columns, and with the coding of the covariates."""
    names = [*model.columns, *model.design.covariate_names]
    if model.design.x_coding.recodes:
        names += [*model.design.coded]
    for table in (model.X, model.covariates):  # the names leave out each category's first level
        for _, labels in (
            () if table is None else table.select_dtypes(exclude=["number", "bool"]).items()
        ):
            names += sorted(set(map(str, labels)))
    return float(zlib.crc32(repr([str(name) for name in names]).encode()))


def of_rows(model: Candidates) -> float:
    """Changes with the values of the columns and the covariates, and with the factors' levels."""
    rows = model.design.training
    checksum = zlib.crc32(repr([factor.levels for factor in rows.factors]).encode())
    weights = [model.design.weights] if model.design.is_weighted else []
    for values in (rows.X, rows.W, *weights):
        checksum = zlib.crc32(np.ascontiguousarray(values.T).data, checksum)
    return float(checksum)
