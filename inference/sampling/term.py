"""Selection as a term in anyone's PyMC model."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt

import bayesieve.inference.sampling.step  # noqa: F401 (so that pm.sample finds the step)
from bayesieve.inference.sampling.result import SampledPosterior
from bayesieve.inference.sampling.values import to_draws
from bayesieve.models import distributions
from bayesieve.models.base import Candidates, Knowledge
from bayesieve.models.checks import InputError, listing, one_of
from bayesieve.models.distributions import Tensor
from bayesieve.models.priors import Prior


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
    `{name}_subset` and `{name}_beta`; `from_pymc` turns their draws into a result.

    Parameters
    ----------
    name
        The term's name.
    X, prior, g
        As for `Linear`; g is a number.
    sigma
        With a Gaussian likelihood, its sigma, so that β ~ N(0, g sigma² (X̃γ'X̃γ)⁻¹).
    covariates
        Columns to project out of X. Their own effect is for your model to add.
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
    candidates = Candidates(X, prior=prior, g=g, covariates=covariates, knowledge=knowledge)
    scale = None if sigma is None else pt.as_tensor(sigma)
    if scale is not None and scale.ndim:
        raise InputError("sigma must be one number for all rows.")
    return distributions.term(f"{name}_", candidates, candidates.g, scale).effect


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
    terms = {rv.tag.term.subset.name.removesuffix("_subset"): rv.tag.term for rv in tagged}
    if not terms:
        raise InputError("The model has no selection term.")
    if name is not None or len(terms) > 1:
        one_of("name", name, terms)
    term, posterior = terms[name or next(iter(terms))], idata["posterior"]
    needed = [rv.name for rv in tagged if rv.tag.term is term and rv.name != "L"]
    if lacking := [variable for variable in needed if variable not in posterior]:
        raise InputError(f"The trace lacks {listing(lacking)}. Add them to var_names.")
    values = {v: posterior[v].to_numpy().reshape(-1, *posterior[v].shape[2:]) for v in needed}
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
