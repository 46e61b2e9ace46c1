"""`bs.sensitivity`: the inclusion probabilities under other expected sizes and other g."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from html import escape
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit, logit

from bayesieve.inference import reweighting
from bayesieve.inference.enumeration.exact import exact
from bayesieve.inference.enumeration.result import ExactPosterior
from bayesieve.inference.results.posterior import LEADING, Posterior
from bayesieve.inference.running.progress import progress
from bayesieve.models.checks import (
    InputError,
    held_warnings,
    listing,
    positive_number,
    warn,
    whole_number,
)
from bayesieve.models.model import Regression
from bayesieve.models.priors import Bernoulli, BetaBinomial, FixedSize, Prior, Uniform
from bayesieve.models.slabs import as_slab

FITTED = "as fitted"

_SIZE_FACTORS, _G_FACTORS = (1 / 4, 1 / 2, 2, 4), (1 / 10, 1 / 3, 3, 10)
"""Times the fit's own. g is a variance, so its range is a factor of 3 in the size of an effect."""

_FULLEST = 0.9
"""No default expects more than this share of the largest size: it would be a fixed size."""

_FARTHEST_SHIFT = 25.0
"""In the log odds of a column. No sensible expected size needs more."""

_EXACT_PRECISION = 0.003
"""Of an enumeration without a closed form. It is finer than the sampler's, and still quick."""


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity:
    """The inclusion probabilities under each of several priors.

    Attributes
    ----------
    pip, mcse
        One row per column, the most probable in any setting first; one column per setting.
    settings
        Per setting: the `prior`, `g`, and the `method`, which is "reweighted" or "refitted".
    warnings
        What the refits said, beyond what the fit had.
    """

    pip: pd.DataFrame
    mcse: pd.DataFrame
    settings: pd.DataFrame
    warnings: tuple[str, ...]

    def summary(self, top: int = LEADING) -> pd.DataFrame:
        """For the leading columns: the fitted probability, and its range over the settings.

        `stable` says that the column stays on one side of one half.
        """
        pip = self.pip.head(whole_number("top", top, 1))
        low, high = pip.min(axis=1), pip.max(axis=1)
        table = {"pip": pip[FITTED], "min": low, "max": high, "stable": (low > 0.5) == (high > 0.5)}
        return pd.DataFrame(table)

    def __repr__(self) -> str:
        methods = self.settings["method"].value_counts()
        counts = ", ".join(f"{methods.get(how, 0)} {how}" for how in ("reweighted", "refitted"))
        lines = [f"Inclusion probabilities under {len(self.settings) - 1} other priors ({counts})."]
        lines += [f"Warning: {message}" for message in self.warnings]
        return "\n".join([*lines, self.pip.head(10).round(2).to_string()])

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"


def sensitivity(
    post: Posterior,
    sizes: Iterable[float] | None = None,
    g: Iterable[float | str] | None = None,
    *,
    refit: bool = False,
    random_seed: int | None = None,
    cores: int | None = None,
    progressbar: bool = True,
    **sampling: Any,
) -> Sensitivity:
    """The inclusion probabilities under other priors, changing one thing at a time.

    The result is reweighted where that is reliable. Elsewhere the model is fitted again, by the
    same engine.

    Parameters
    ----------
    post
        The result of either engine.
    sizes
        How many columns the prior is to expect. By default, from a quarter of the fit's number to
        four times it. The prior keeps its kind and its `max_size`.
    g
        Values of g, or names of its priors. By default, from a tenth of the fit's value, or of
        its posterior median, to ten times that.
    refit
        Whether to fit every setting again, even where reweighting would do.
    random_seed, cores, progressbar
        For the refits.
    **sampling
        Passed to `bs.sample`, for example `precision=0.02`.

    Examples
    --------
    >>> cells, _, _ = bs.datasets.sachs()
    >>> post = bs.exact(bs.Linear(cells.drop(columns="AKT"), cells["AKT"]))
    >>> bool(bs.sensitivity(post, sizes=[1, 8], g=[100]).summary().loc["ERK", "stable"])
    True
    """
    if not isinstance(post, Posterior):
        raise InputError(f"post must be a result of bs.sample or bs.exact, not {type(post)}.")
    if not isinstance(model := post.model, Regression):
        raise InputError(
            "This result is one term of your own model, so it cannot be fitted again here. Sample "
            "that model with other values of prior= and g=."
        )
    if "checkpoint" in sampling:
        raise InputError("The refits cannot share a checkpoint. Leave it out.")
    if isinstance(post, ExactPosterior) and sampling:
        raise InputError(f"The exact engine has no use for {listing(sampling)}. Leave that out.")
    changes = _other_priors(model, sizes) | _other_g(post, g)
    seeds = np.random.default_rng(random_seed).integers(2**32, size=len(changes)).tolist()
    found = {FITTED: (post.pip.to_numpy(), post.mcse.to_numpy())}
    settings, messages = [(model.prior, model.g, FITTED)], []
    with progress(progressbar) as show:
        for number, (name, change) in enumerate(changes.items()):
            show(f"Trying {name}", number / len(changes))
            reweighted = None if refit else reweighting.under(post, model, **change)
            if reweighted is None:
                other = _refitted(post, model, change, name, seeds[number], cores, sampling)
                messages += [f"With {name}: {w}" for w in other.warnings if w not in post.warnings]
            found[name] = reweighted or (other.pip.to_numpy(), other.mcse.to_numpy())
            method = "refitted" if reweighted is None else "reweighted"
            settings.append((change.get("prior", model.prior), change.get("g", model.g), method))
    warn(messages)
    names = pd.Index(list(found), name="setting")
    pip, mcse = np.array(list(found.values())).transpose(1, 2, 0)
    order = np.argsort(-pip.max(axis=1), kind="stable")
    return Sensitivity(
        pip=pd.DataFrame(pip, post.pip.index, names).iloc[order],
        mcse=pd.DataFrame(mcse, post.pip.index, names).iloc[order],
        settings=pd.DataFrame(settings, names, ["prior", "g", "method"]),
        warnings=tuple(messages),
    )


def _refitted(
    post: Posterior,
    model: Regression,
    change: dict[str, Any],
    name: str,
    seed: int,
    cores: int | None,
    sampling: dict[str, Any],
) -> Posterior:
    try:
        with held_warnings():
            other = model.replace(**change)
            if isinstance(post, ExactPosterior):
                return exact(other, cores or post.run.cores, False, precision=_EXACT_PRECISION)
            from bayesieve.inference.sampling.sample import sample

            return sample(other, cores=cores, random_seed=seed, progressbar=False, **sampling)
    except InputError as error:
        raise InputError(f"With {name}: {error}") from None


def _listed(name: str, values: Any) -> list[Any]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise InputError(f"{name} takes a list, as in {name}=[{values!r}].")
    return list(values)


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")


def _other_g(post: Posterior, given: Any) -> dict[str, dict[str, Any]]:
    slab = post.model.slab
    if given is None:
        typical = float(np.median(post._all_draws().g)) if slab.is_learned else slab.start
        given = [_rounded(typical * factor) for factor in _G_FACTORS]
    values = [as_slab(g, slab.n, slab.p).g for g in _listed("g", given)]
    return {f"g = {g if isinstance(g, str) else format(g, 'g')}": {"g": g} for g in values}


def _other_priors(model: Regression, given: Any) -> dict[str, dict[str, Any]]:
    if given is None:
        own = [model.subset_prior.mean_size() * factor for factor in _SIZE_FACTORS]
        if isinstance(model.prior, FixedSize):
            given = [size for size in map(round, own) if 1 <= size <= model.design.room]
        else:
            largest = min(model.subset_prior.sizes[-1], model.design.room)
            given = [_rounded(min(size, _FULLEST * largest)) for size in own]
    sizes = [positive_number("An expected size", size) for size in _listed("sizes", given)]
    return {f"size {size:g}": {"prior": _expecting(model, size)} for size in sizes}


def _expecting(model: Regression, size: float) -> Prior:
    """A prior of the model's kind, whose mean size is this."""
    prior = model.prior
    if isinstance(prior, FixedSize):
        return FixedSize(whole_number("A fixed size", int(size) if size % 1 == 0 else size, 1))

    def excess(shift: float) -> float:
        return _shifted(prior, shift).bind(model.columns).mean_size() - size

    if excess(-_FARTHEST_SHIFT) > 0 or excess(_FARTHEST_SHIFT) < 0:
        raise InputError(
            f"No prior of this kind expects {size:g} columns: an expected size must lie between 0 "
            f"and {model.subset_prior.sizes[-1]:,}, the largest size that the prior allows."
        )
    return _shifted(prior, brentq(excess, -_FARTHEST_SHIFT, _FARTHEST_SHIFT))


def _shifted(prior: Uniform | Bernoulli | BetaBinomial, shift: float) -> Prior:
    """With every column's log odds higher by `shift`."""
    if isinstance(prior, BetaBinomial):
        return replace(prior, b=float(prior.b * np.exp(-shift)))
    pi = expit(logit(prior.pi if isinstance(prior, Bernoulli) else 0.5) + shift)
    return Bernoulli(pi if np.ndim(pi) else float(pi), prior.max_size)
