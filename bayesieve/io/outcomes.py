"""Measurements joined to what other tables say of the same samples."""

import pandas as pd

from bayesieve.models.inputs.labels import positions


def matched(outcomes: pd.DataFrame, samples: pd.Index) -> pd.DataFrame:
    """The rows of `outcomes` for those of `samples` that it has, in their order and spelling."""
    at = positions(samples, outcomes.index)
    return outcomes.iloc[at[at >= 0]].set_axis(samples[at >= 0])


def side_by_side(*tables: pd.DataFrame) -> pd.DataFrame:
    """Tables with the same rows as one. Of columns that share a name, the first is kept."""
    joined = pd.concat(tables, axis=1)
    return joined.loc[:, ~joined.columns.duplicated()]
