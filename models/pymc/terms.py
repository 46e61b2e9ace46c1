"""X̃γβ as a term of a PyMC model, on the training rows and on new ones.

When PyMC predicts, it takes a `pm.Deterministic` from the trace if only constants and traced
variables lead to it. That is how a model that was rebuilt on other rows gets the centring of the
training rows, and how it notices a trace that it cannot use.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.raise_op import CheckAndRaise

from bayesieve.models.checks import Array, InputError
from bayesieve.models.model import Candidates
from bayesieve.models.pymc import checksum
from bayesieve.models.pymc.distributions import Tensor, g_of, selection_prior
from bayesieve.models.pymc.selected import combination

OTHER_TRACE = (
    "These draws are of a model with other columns, covariates or training rows. For new rows, "
    "use the result's predict or predict_draws; or give bs.selection a pm.Data, and call "
    "pm.set_data."
)


@dataclass(frozen=True, eq=False)
class Term:
    """X̃γβ inside a PyMC model. Its variables carry it as `tag.term`."""

    model: Candidates
    subset: Tensor  # sorted column indices, padded with -1
    beta: Tensor  # on the user's scale, 0 in the padding
    g: Tensor  # a number, or a variable
    scale: Tensor | None
    effect: Tensor
    checksum: Tensor  # has this model's own value as `tag.expected`
    containers: Sequence[tuple[Tensor, Array]] = ()  # each pm.Data, and what it held at first

    def __post_init__(self) -> None:
        self.subset.tag.term = self.beta.tag.term = self
        if self.model.slab.is_learned:
            self.g.tag.term = self

    def check_training_data(self) -> None:
        """Refuse to sample once `pm.set_data` has changed the rows that the prior was built on."""
        for container, training in self.containers:
            if not np.array_equal(container.get_value(borrow=True), training):
                raise InputError(
                    f"{container.name!r} has changed since bs.selection read it, and the term's "
                    "prior and centring belong to the first rows. To fit other rows, build the "
                    "model again; to fit the first ones, set them back."
                )


def built_in(model: Candidates, g: Tensor, scale: Tensor | None) -> Term:
    """The term of `to_pymc()`. Its intercept and effects belong to its own rows, so it does too."""
    design = pytensor.shared(model.design.matrix(), borrow=True)
    subset, beta = selection_prior("", model, design, g if scale is None else g * scale**2)
    recorded = _traced_constant("checksum", checksum.of_rows(model))
    columns = _checked(subset, recorded)
    length = pt.constant(np.nan_to_num(model.design.projection.length, posinf=0.0))
    if model.design.is_weighted:  # the prior's design holds the roots of the weights
        design = pytensor.shared(model.design.projection.design(model.design.training), borrow=True)
    effect = pt.specify_shape(combination(design, columns, beta * length[columns]), len(model.X))
    return Term(model, subset, beta, g, scale, effect, recorded)


def drop_in(
    prefix: str, model: Candidates, scale: Tensor | None, containers: Sequence[Tensor]
) -> Term:
    """The term of `bs.selection`: Xγβ + W · shift - centre, which holds on any rows.

    `containers` are the `pm.Data` of X and of any covariates, or empty if the data are fixed.
    """
    projection = model.design.projection
    design = pytensor.shared(model.design.matrix(), borrow=True)
    g = g_of(f"{prefix}g", model.slab)
    subset, beta = selection_prior(prefix, model, design, g if scale is None else g * scale**2)
    recorded = _traced_constant(f"{prefix}checksum", checksum.of_columns(model))
    columns = _checked(subset, recorded)
    X, W = _tables(model, containers)
    effect = combination(X.T, columns, beta)
    centre = combination(projection.mean[:, None], columns, beta)[0]
    if len(model.design.covariate_names):
        dims = f"{prefix}covariate"
        pm.modelcontext(None).add_coord(dims, list(model.design.covariate_names))
        shift = covariate_shift(model, subset, beta)
        shift = pm.Deterministic(f"{prefix}covariate_shift", shift, dims=dims)
        effect = effect + W @ shift
        centre = centre + shift @ projection.w_mean
    effect = effect - pm.Deterministic(f"{prefix}centre", centre)
    if not containers:
        effect = pt.specify_shape(effect, len(model.X))
    held = [(container, container.get_value()) for container in containers]
    return Term(model, subset, beta, g, scale, effect, recorded, held)


def covariate_shift(model: Candidates, subset: Tensor, beta: Tensor) -> Tensor:
    """(k,): the slope of X̃γβ in each covariate, at fixed X."""
    projection = model.design.projection
    return combination(-(projection.w_whitener @ projection.loadings).T, subset, beta)


def _traced_constant(name: str, value: float) -> Tensor:
    recorded = pm.Deterministic(name, pt.constant(value, dtype="float64"))
    recorded.tag.expected = value
    return recorded


def _checked(subset: Tensor, recorded: Tensor) -> Tensor:
    """The subset, once the trace is known to fit the model."""
    return CheckAndRaise(InputError, OTHER_TRACE)(subset, pt.eq(recorded, recorded.tag.expected))


def _tables(model: Candidates, containers: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """X, and the covariates that the model keeps."""
    if not containers:
        # Shared, as PyTensor would hash a constant; by column, as the term reads a few columns.
        X = pytensor.shared(model.design.training.X.T, borrow=True).T
        return X, pt.constant(model.design.training.W, dtype="float64")
    X = _with_columns(containers[0], model.X.shape[1])
    if model.design.x_coding.recodes:
        X = X[:, model.X.columns.get_indexer(model.design.coded)]
    if model.covariates is None:
        return X, None
    W = _with_columns(containers[1], model.covariates.shape[1])
    rows_differ = CheckAndRaise(InputError, "X and covariates differ in their number of rows.")
    kept = model.covariates.columns.map(str).get_indexer(model.design.covariate_names)
    return X, rows_differ(W, pt.eq(W.shape[0], X.shape[0]))[:, kept]


def _with_columns(container: Tensor, count: int) -> Tensor:
    table = container[:, None] if container.ndim == 1 else container
    message = f"{container.name!r} must keep its {count:,} columns, in their order."
    return CheckAndRaise(InputError, message)(table, pt.eq(table.shape[1], count))
