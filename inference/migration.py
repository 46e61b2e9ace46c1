"""Results saved in format 1, as the current format holds them. Each keeps the model it had."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesieve.models import origin
from bayesieve.models.base import Candidates
from bayesieve.models.labels import Levels, level_name
from bayesieve.models.scaling import Scales


def from_format_1(saved: dict[str, Any]) -> dict[str, Any]:
    """The decoded manifest of a format-1 file, in format 2."""
    arguments, info, said = dict(saved["arguments"]), dict(saved["info"]), saved["warnings"]
    if arguments["covariates"] is not None:
        arguments["covariates"] = _with_levels_apart(arguments["covariates"])
    if "groups" in arguments:
        arguments["groups"] = tuple(
            effect
            if effect.groups is None
            else replace(effect, groups=_with_levels_apart(effect.groups))
            for effect in arguments["groups"]
        )
    if saved["model"] == "Linear" and isinstance(arguments["y"].dtype, pd.CategoricalDtype):
        arguments["y"] = arguments["y"].astype(float)  # its codes were fitted as amounts
    if scales := info.pop("standardized", None):
        arguments["standardize_within"] = _scales(scales, arguments["X"].columns)
        # It went on to say that Python does not scale new samples.
        said = [text for text in said if not text.startswith("X was standardised within")]
    return saved | {"arguments": arguments, "info": info, "warnings": said}


def unsaid(model: Candidates) -> tuple[str, ...]:
    """Warnings about a model that was fitted in silence, and would now be refused."""
    return tuple(text for text in model.warnings if text.startswith(origin.LOST))


def _with_levels_apart(table: pd.DataFrame) -> pd.DataFrame:
    """Format 1 had draws for each name: 1 and "1.0" were two levels. As text they stay so."""
    table = table.copy()
    for name, column in table.items():
        if column.infer_objects().dtype.kind == "O":
            names = [level_name(label) for label in column]
            if len(set(names)) > len(Levels(column).names):
                table[name] = names
    return table


def _scales(scales: dict[str, Any], columns: pd.Index) -> Scales:
    """The command line kept these beside X, which it had scaled, but not each row's study."""
    names = list(scales["mean"])
    mean, sd = (np.array([scales[key][name] for name in names]) for key in ("mean", "sd"))
    unscaled = np.zeros(mean.shape[1], bool)
    return Scales(scales["within"], names, columns, mean, np.where(sd > 0, sd, np.inf), unscaled)
