"""Draws as an xarray DataTree in ArviZ's layout."""

from typing import Any

import numpy as np
import xarray as xr
from scipy.special import log_ndtr

from bayesieve.inference.draws import Draws, linear_predictor
from bayesieve.models.base import Candidates, Regression
from bayesieve.models.checks import Floats, Ints
from bayesieve.models.design import blocks
from bayesieve.models.linear import Linear


def to_idata(model: Candidates, draws: Draws, chains: int, leading: Ints) -> xr.DataTree:
    """The draws, chain after chain, with `included` and `coef` for the leading columns.

    Slots switch labels between draws, so `subset` and `beta` stand in a group of their own,
    `slots`, where ArviZ's summaries and plots do not pick them up.
    """

    def dataset(variables: dict[str, tuple[Any, ...]], **coords: Any) -> xr.Dataset:
        shaped = {
            name: (("chain", "draw", *dims), values.reshape(chains, -1, *values.shape[1:]))
            for name, (values, *dims) in variables.items()
            if values.size
        }
        steps = {"chain": np.arange(chains), "draw": np.arange(len(draws.g) // chains)}
        return xr.Dataset(shaped, steps | coords)

    beta = draws.beta / model.projection.length[draws.subset]
    position = np.full(len(model.columns) + 1, len(leading))
    position[leading] = np.arange(len(leading))
    included, coef = np.zeros((2, len(beta), len(leading) + 1))
    np.put_along_axis(included, position[draws.subset], 1.0, axis=1)
    np.put_along_axis(coef, position[draws.subset], beta, axis=1)
    variables: dict[str, tuple[Any, ...]] = {
        "included": (included[:, :-1].astype(np.int8), "column"),
        "coef": (coef[:, :-1], "column"),
    }
    if len(model.sizes) > 1:
        variables["size"] = ((draws.subset >= 0).sum(axis=1),)
    coords: dict[str, Any] = {"column": np.array(model.columns[leading].tolist())}
    groups = {"slots": dataset({"subset": (draws.subset, "slot"), "beta": (beta, "slot")})}
    if isinstance(model, Regression):
        _add_parameters(model, draws, variables, coords)
        groups["log_likelihood"] = dataset({"y": (_log_likelihood(model, draws), "row")})
        groups["observed_data"] = xr.Dataset({"y": ("row", model.response)})
    return xr.DataTree.from_dict({"posterior": dataset(variables, **coords)} | groups)


def _add_parameters(
    model: Regression, draws: Draws, variables: dict[str, tuple[Any, ...]], coords: dict[str, Any]
) -> None:
    if model.intercept:
        variables["intercept"] = (draws.fixed[:, 0],)
    if len(model.covariate_names):
        per_unit = draws.fixed[:, int(model.intercept) :] / model.projection.w_sd
        variables["covariate_coef"] = (per_unit, "covariate")
        coords["covariate"] = list(model.covariate_names)
    if isinstance(model, Linear):
        variables["sigma"] = (draws.sigma,)
    if isinstance(model.g, str):
        variables["g"] = (draws.g,)
    for factor, (effects, covariance) in zip(model.factors, draws.by_factor(model), strict=True):
        name = factor.key
        level, term, other = f"{name}_level", f"{name}_term", f"{name}_other_term"
        coords[level] = list(factor.levels)
        if len(factor.shape) == 1:
            variables[f"U_{name}"] = (effects[:, :, 0], level)
        else:
            variables[f"U_{name}"] = (effects, level, term)
            coords[term] = list(factor.terms)
        if covariance.ndim == 1:
            variables[f"variance_{name}"] = (covariance,)
        else:
            variables[f"covariance_{name}"] = (covariance, term, other)
            coords[term] = coords[other] = list(factor.terms)


def _log_likelihood(model: Regression, draws: Draws) -> Floats:
    """(S, n): log p(y | parameters), with the latent L integrated out."""
    values = linear_predictor(model, draws, model.training)[0]
    for block in blocks(*values.shape):
        if isinstance(model, Linear):
            sigma = draws.sigma[block, None]
            squares = ((model.response - values[block]) / sigma) ** 2
            values[block] = -0.5 * (squares + np.log(2 * np.pi * sigma**2))
        else:
            values[block] = log_ndtr((2 * model.response - 1) * values[block])
    return values
