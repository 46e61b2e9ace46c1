"""Selection as a term in anyone's PyMC model."""

from typing import Any

import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.sharedvalue import SharedVariable

import bayesieve.inference.sampling.step  # noqa: F401 (so that pm.sample finds the step)
from bayesieve.inference.sampling.result import SampledPosterior
from bayesieve.inference.sampling.values import to_draws
from bayesieve.models import terms
from bayesieve.models.base import Candidates, Knowledge
from bayesieve.models.checks import InputError, listing, one_of
from bayesieve.models.distributions import Tensor
from bayesieve.models.priors import Prior
from bayesieve.models.terms import Term


def selection(
    name: str,
    X: Any,
    *,
    prior: Prior | None = None,
    g: float | None = None,
    sigma: Tensor | None = None,
    covariates: Any = None,
    knowledge: Knowledge = None,
) -> Tensor:
    """X̃γβ: the effect of a selected subset of the columns, as a term of the current PyMC model.

    Add it to the mean of one observed `pm.Normal` or `Probit`. X is centred, so give the model an
    intercept, and its rows are taken in the order given. The model gains the variables
    `{name}_subset` and `{name}_beta`; `from_pymc` turns their draws into a result. It
    also records what new rows need of the training rows, as `{name}_centre`, `{name}_checksum` and,
    with covariates, `{name}_covariate_shift`: keep these in the trace.

    Parameters
    ----------
    name
        The term's name.
    X
        The candidate columns, as for `Linear`; or a `pm.Data`, so that `pm.set_data` can give new
        rows. Its columns are named by the coordinates of its second dimension.
    prior, g
        As for `Linear`; g is a number.
    sigma
        With a Gaussian likelihood, its sigma, so that β ~ N(0, g sigma² (X̃γ'X̃γ)⁻¹).
    covariates
        Columns to project out of X. Their own effect is for your model to add; your coefficient
        plus `{name}_covariate_shift` is the effect at fixed X. A `pm.Data` if X is one.
    knowledge
        One score, at a fixed strength.

    Examples
    --------
    >>> import pymc as pm
    >>> X, y, _ = bs.datasets.breast_er()
    >>> with pm.Model() as model:
    ...     effect = bs.selection("genes", X, prior=bs.FixedSize(10))
    ...     er = bs.Probit("er", pm.Normal("intercept") + effect, observed=y)
    >>> model.free_RVs
    [genes_subset, genes_beta, intercept]
    """
    containers = [table for table in (X, covariates) if isinstance(table, SharedVariable)]
    if covariates is not None and len(containers) == 1:
        raise InputError(
            "X and covariates must both be pm.Data, or neither: new rows need both of them."
        )
    candidates = Candidates(
        _values(X), prior=prior, g=g, covariates=_values(covariates), knowledge=knowledge
    )
    scale = None if sigma is None else pt.as_tensor(sigma)
    if scale is not None and scale.ndim:
        raise InputError("sigma must be one number for all rows.")
    return terms.drop_in(f"{name}_", candidates, scale, containers).effect


def _values(table: Any) -> Any:
    """What a `pm.Data` holds now, with the names of its columns. Other tables stay as they are."""
    if not isinstance(table, SharedVariable):
        return table
    if table.ndim not in (1, 2):
        raise InputError(f"{table.name!r} must be a table with one row per sample.")
    model = pm.modelcontext(None)
    dims = model.named_vars_to_dims.get(table.name, ())
    names = model.coords.get(dims[1]) if len(dims) == 2 else None
    return pd.DataFrame(table.get_value(), columns=None if names is None else list(names))


def from_pymc(
    idata: Any, model: pm.Model | None = None, name: str | None = None
) -> SampledPosterior:
    """The result of a selection term, from what `pm.sample` returned.

    Parameters
    ----------
    idata
        The output of `pm.sample`.
    model
        The PyMC model; by default that of the enclosing `with` block.
    name
        Which term, if the model has several.

    Examples
    --------
    >>> import pymc as pm
    >>> X, y, _ = bs.datasets.breast_er()
    >>> with bs.ProbitMixed(X[["TFF3", "AAK1"]], y, prior=bs.FixedSize(1)).to_pymc():
    ...     post = bs.from_pymc(pm.sample(200, cores=1, quiet=True))
    >>> post.pip.idxmax()
    'TFF3'
    """
    if model is None and pm.Model.get_context(error_if_none=False) is None:
        raise InputError("Pass the PyMC model too: bs.from_pymc(idata, model).")
    model = pm.modelcontext(model)
    tagged = [rv for rv in model.free_RVs if hasattr(rv.tag, "term")]
    by_name = {rv.tag.term.subset.name.removesuffix("_subset"): rv.tag.term for rv in tagged}
    if not by_name:
        raise InputError("The model has no selection term.")
    if name is not None or len(by_name) > 1:
        one_of("name", name, by_name)
    term, posterior = by_name[name or next(iter(by_name))], idata["posterior"]
    needed = [rv.name for rv in tagged if rv.tag.term is term and rv.name != "L"]
    if lacking := [variable for variable in needed if variable not in posterior]:
        raise InputError(f"The trace lacks {listing(lacking)}. Add them to var_names.")
    values = {v: posterior[v].to_numpy().reshape(-1, *posterior[v].shape[2:]) for v in needed}
    _check_origin(idata, term)
    info = {
        "chains": posterior.sizes["chain"],
        "draws": posterior.sizes["draw"],
        "stopped": "draws",
    }
    info["knowledge"] = [
        {"source": s.name, "strength": s.bounds[0], "chosen": True, "matched": s.matched}
        for s in term.model.scores
    ]
    return SampledPosterior.of(term.model, to_draws(term, values), info, {}, [])


def _check_origin(idata: Any, term: Term) -> None:
    """Refuse draws that are not this term's, or that came from a sampler that cannot move γ."""
    posterior = idata["posterior"]
    checksum = posterior.get(term.checksum.name)
    if checksum is not None and (checksum != term.checksum.tag.expected).any():
        raise InputError(terms.OTHER_TRACE)
    padding = posterior[term.subset.name].to_numpy() < 0
    moved_by_others = posterior[term.beta.name].to_numpy()[padding].any()
    if moved_by_others or "selected" not in idata.get("sample_stats", ()):
        raise InputError(
            "The selection step did not make these draws, so they say nothing about the columns. "
            "Pass all that pm.sample returned, with its sample_stats. Sample the model as it was "
            "built, and leave the term's variables to bs.SelectionStep."
        )
