"""Selection as a term in anyone's PyMC model."""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.sharedvalue import SharedVariable

import bayesieve.inference.sampling.pymc.step  # noqa: F401 (so that pm.sample finds the step)
from bayesieve.inference.kernels.types import Explanations
from bayesieve.inference.results.draws import Draws
from bayesieve.inference.results.sources import SourceFit
from bayesieve.inference.sampling.chain import Chain
from bayesieve.inference.sampling.conditional import Estimator
from bayesieve.inference.sampling.pymc.conditional import Conditional
from bayesieve.inference.sampling.pymc.functions import UNCOMPILED
from bayesieve.inference.sampling.pymc.graph import observation_of
from bayesieve.inference.sampling.pymc.surroundings import at_the_last_draw, base_target
from bayesieve.inference.sampling.pymc.traces import last_point, training_data
from bayesieve.inference.sampling.pymc.values import to_draws
from bayesieve.inference.sampling.result import SampledPosterior, SampledRun
from bayesieve.inference.sampling.search.explanations import none_known, search
from bayesieve.inference.sampling.target import tilted, to_target
from bayesieve.models.checks import InputError, listing, one_of
from bayesieve.models.inputs import building
from bayesieve.models.inputs.building import Knowledge
from bayesieve.models.model import Regression
from bayesieve.models.priors import Prior
from bayesieve.models.pymc.distributions import Tensor
from bayesieve.models.pymc.terms import OTHER_TRACE, Term, drop_in


def selection(
    name: str,
    X: Any,
    *,
    prior: Prior | None = None,
    g: float | str | None = None,
    sigma: Tensor | None = None,
    covariates: Any = None,
    knowledge: Knowledge = None,
    terms: Any = None,
) -> Tensor:
    """X̃γβ: the effect of a selected subset of the columns, as a term of the current PyMC model.

    It may enter any likelihood in which a row depends on the term only through its own value. X is
    centred, so give the model an intercept; its rows are taken in order. The model gains
    `{name}_subset` and `{name}_beta`; `from_pymc` turns their draws into a result. It
    also records what new rows need of the training rows, as `{name}_centre`, `{name}_checksum` and,
    with covariates, `{name}_covariate_shift`: keep these in the trace.

    Parameters
    ----------
    name
        The term's name.
    X
        The candidate columns, as for `Model`; or a `pm.Data`, so that `pm.set_data` can give new
        rows. Its columns are named by the coordinates of its second dimension.
    prior, g
        As for `Model`. A learned g is the variable `{name}_g`.
    sigma
        If the term shifts a measurement, the noise's scale, so that β ~ N(0, g sigma² (X̃γ'X̃γ)⁻¹).
    covariates
        Columns to project out of X. Their own effect is for your model to add; your coefficient
        plus `{name}_covariate_shift` is the effect at fixed X. A `pm.Data` if X is one.
    knowledge
        One score, at a fixed strength.
    terms
        As for `Model`: `{name: columns}` that enter and leave together.

    Examples
    --------
    >>> import pymc as pm
    >>> X, y, _ = bs.datasets.breast_er()
    >>> with pm.Model() as model:
    ...     effect = bs.selection("genes", X, prior=bs.FixedSize(10))
    ...     er = bs.Probit("er", pm.Normal("intercept") + effect, observed=y)
    >>> model.free_RVs
    [genes_g, genes_subset, genes_beta, intercept]
    """
    containers = [table for table in (X, covariates) if isinstance(table, SharedVariable)]
    if covariates is not None and len(containers) == 1:
        raise InputError(
            "X and covariates must both be pm.Data, or neither: new rows need both of them."
        )
    candidates = building.candidates(
        _values(X),
        prior=prior,
        g=g,
        covariates=_values(covariates),
        knowledge=knowledge,
        terms=terms,
    )
    scale = None if sigma is None else pt.as_tensor(sigma)
    if scale is not None and scale.ndim:
        raise InputError("sigma must be one number for all rows.")
    return drop_in(f"{name}_", candidates, scale, containers).effect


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
    run = SampledRun(
        chains=posterior.sizes["chain"], draws=posterior.sizes["draw"], stopped="draws"
    )
    sources = tuple(
        SourceFit(source=score.name, strength=score.bounds[0], chosen=True, matched=score.matched)
        for score in term.model.scores
    )
    draws = to_draws(term, values)
    last = draws.take(slice(run.draws - 1, None, run.draws))
    found = _explanations(term, model, idata, last)
    diagnosis = None
    if isinstance(term.model, Regression) and not sources:
        diagnosis = Estimator().diagnosis(to_target(term.model), draws, run.chains)
    return SampledPosterior.of(term.model, draws, run, sources, found, [], found=diagnosis)


def _explanations(term: Term, model: pm.Model, idata: Any, last: Draws) -> Explanations:
    """The step's searches end with their processes, so search again from each chain's last draw."""
    around, position, first = None, None, last.take(slice(1))
    if isinstance(term.model, Regression):
        target = to_target(term.model)
    elif (observation := observation_of(term, model)) is not None:
        if (around := at_the_last_draw(observation, model, idata)) is None:
            return none_known()
        target = around.target(base_target(term, observation))
    else:
        with training_data(model, idata):
            if (point := last_point(model, idata)) is None:
                return none_known()
            conditional = Conditional(term, model, point, UNCOMPILED)
            position, first = conditional.at(point), conditional.with_companions(first)
        target = position.target(conditional.base_target())
    for score in term.model.scores:
        target = tilted(target, score, score.bounds[0])
    chain = Chain.start(np.random.default_rng(0), target, 0)
    chain.place(first)
    if position is not None:
        position.put(chain.state, chain.rng)
    if around is not None:
        around.put(chain.state, float(last.g[0]))
    starts = [subset[subset >= 0] for subset in last.subset]
    return search(target, chain.state, starts=starts).for_diagnosis()


def _check_origin(idata: Any, term: Term) -> None:
    """Refuse draws that are not this term's, or that came from a sampler that cannot move γ."""
    posterior = idata["posterior"]
    checksum = posterior.get(term.checksum.name)
    if checksum is not None and (checksum != term.checksum.tag.expected).any():
        raise InputError(OTHER_TRACE)
    padding = posterior[term.subset.name].to_numpy() < 0
    moved_by_others = posterior[term.beta.name].to_numpy()[padding].any()
    if moved_by_others or "selected" not in idata.get("sample_stats", ()):
        raise InputError(
            "The selection step did not make these draws, so they say nothing about the columns. "
            "Pass all that pm.sample returned, with its sample_stats. Sample the model as it was "
            "built, and leave the term's variables to bs.SelectionStep."
        )
