"""For each set of columns, the probability that it holds a selected one, before and after y."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import softmax

from bayesieve.models.checks import Array, Floats, InputError, Ints
from bayesieve.models.knowledge import Lookup, PathwayCount, Pathways
from bayesieve.models.model import Candidates
from bayesieve.models.priors import SubsetPrior, log_symmetric_sums

_BATCHES = 32
"""Runs of consecutive draws, whose spread gives the error of a share."""

_DRAWS_FOR_A_MISS = 30
"""A share of fewer draws than this says little: they come in runs, and a chain may see none."""

_ROUNDING = 1e-12
"""A computed probability that is nearer to 1 than this cannot be told from 1."""

_LIKELY_ENOUGH = 1e-15
"""The prior probability of the largest sizes, which are left out of its sums."""


class Hits(NamedTuple):
    """Per set: the probability that it holds a selected column."""

    probability: Floats
    error: Floats
    resolution: float = _ROUNDING  # the least probability of a miss that could have been seen


@dataclass(frozen=True, repr=False, eq=False)
class _EverySet(PathwayCount):
    """Matches names as knowledge does, but keeps the sets that lie inside others."""

    def _table(self, row: Lookup, rows: int) -> tuple[Any, Array]:
        table = np.zeros((rows, len(self.pathways)), np.uint8)
        for number, members in enumerate(self.pathways.values()):
            table[[at for at in map(row, members) if at], number] = 1
        return "cover", table


def own_pathways(model: Candidates) -> Pathways | None:
    """Those of all the model's sources of knowledge, if it has any."""
    found: dict[Any, Any] = {}
    for source in model.knowledge:
        for name, members in getattr(source, "pathways", {}).items():
            is_taken = name in found and found[name] != members
            found[f"{name} ({source.name or type(source).__name__})" if is_taken else name] = (
                members
            )
    return found or None


def membership(model: Candidates, sets: Pathways | None) -> tuple[pd.Index, csr_array]:
    """The sets' names, and (p, sets): 1 for a member that can be selected."""
    if sets is None and (sets := own_pathways(model)) is None:
        raise InputError(
            "This model's knowledge has no pathways. Pass sets=, a mapping from each name to its "
            "members; see bs.read_gmt."
        )
    if model.design.terms.parents.size:
        raise InputError(
            "The prior probability of a set is not known where interactions need their main "
            "effects. Fit with heredity=False, or read joint_inclusion()."
        )
    matched = _EverySet(sets, name="The list of sets").bind(model.columns)
    rows = np.where(model.design.usable, matched.index, 0)
    names = pd.Index(list(sets), name="pathway", tupleize_cols=False)
    return names, csr_array(matched.table)[rows].astype(float)


def holds_any(subsets: Ints, members: csr_array) -> csr_array:
    """(subsets, sets): 1 where a padded subset holds a member."""
    row, slot = np.nonzero(subsets >= 0)
    held = csr_array(
        (np.ones(len(row)), (row, subsets[row, slot])), (len(subsets), members.shape[0])
    )
    return csr_array((held @ members).sign())


def among_draws(subsets: Ints, members: csr_array) -> Hits:
    """From the draws of Markov chains, laid end to end."""
    batches = np.array_split(subsets, min(_BATCHES, len(subsets)))
    counts = np.array([holds_any(batch, members).sum(axis=0) for batch in batches])
    shares = counts / np.array([len(batch) for batch in batches])[:, None]
    error = shares.std(axis=0, ddof=1) / np.sqrt(len(batches))
    resolution = _DRAWS_FOR_A_MISS / (len(subsets) + _DRAWS_FOR_A_MISS)
    return Hits(counts.sum(axis=0) / len(subsets), np.hypot(error, 1 / len(subsets)), resolution)


def under_base_prior(model: Candidates, members: csr_array) -> Hits:
    """In closed form, over the columns that can be selected and the sizes that the data carry."""
    usable = np.flatnonzero(model.design.usable)
    whole, members = model.subset_prior, members[usable]
    prior = SubsetPrior(whole.by_size[: len(usable) + 1], whole.by_column[usable])
    mass = prior.size_probabilities()[: model.sizes[-1] + 1]
    mass = mass / mass.sum()
    if not prior.by_column.any():
        found = by_chance(mass, members)
    else:
        # `mass` is then a binomial's, whose tail is the heavier.
        largest = int(np.count_nonzero(mass[::-1].cumsum() > _LIKELY_ENOUGH)) - 1
        every = log_symmetric_sums(prior.by_column, largest)[:, -1]
        mass = softmax(prior.by_size[: largest + 1] + every)
        found = np.zeros(members.shape[1])
        for number, inside in enumerate(members.T.astype(bool).toarray()):
            outside = log_symmetric_sums(prior.by_column[~inside], largest)[:, -1]
            found[number] = mass @ -np.expm1(outside - every)
    return Hits(found, np.zeros(len(found)))


def by_chance(sizes: Floats, members: csr_array) -> Floats:
    """For sets as large as these but drawn at random, given the probability of each subset size."""
    p = members.shape[0]
    sizes = sizes[: p + 1]
    drawn = np.arange(len(sizes) - 1)
    counts, which = np.unique(members.sum(axis=0), return_inverse=True)
    # A subset misses a set if each of its columns, in turn, is from the rest.
    misses = np.maximum(1 - counts[:, None] / (p - drawn), 0).cumprod(axis=1)
    return np.asarray((1 - misses) @ sizes[1:])[which]


def pathway_table(
    names: pd.Index,
    members: csr_array,
    prior: Hits,
    posterior: Hits,
    pip: pd.Series,
    chance: Floats,
) -> pd.DataFrame:
    """`Posterior.pathways`. `chance` is `by_chance` under the posterior."""
    count = members.sum(axis=0).astype(int)
    before, after = np.clip(prior.probability, 0, 1), np.clip(posterior.probability, 0, 1)
    # Where the prior leaves no doubt, the data can say nothing.
    is_open = (before > 0) & (before < 1 - max(prior.resolution, posterior.resolution))
    open_before = np.where(is_open, before, np.nan)
    odds = after / np.maximum(1 - after, posterior.resolution)
    weighted = csr_array(members.T.multiply(pip.to_numpy()))
    first = zip(np.ravel(weighted.argmax(axis=1)), weighted.sum(axis=1), strict=True)
    table = {
        "size": count,
        "prior": before,
        "posterior": after,
        "bayes_factor": odds * (1 - open_before) / open_before,
        "at_least": is_open & (1 - after < posterior.resolution),
        "by_chance": chance,
        "leading": pd.Series(
            [pip.index[int(at)] if any_in else None for at, any_in in first], names, object
        ),
        "mcse": posterior.error,
        "prior_mcse": prior.error,
    }
    return pd.DataFrame(table, names).sort_values("bayes_factor", ascending=False, kind="stable")


def bayes_factor_text(value: float, at_least: bool) -> str:
    """For a plot or the report."""
    if np.isnan(value):
        return "–"
    rounded = float(f"{value:.2g}")
    return ("≥ " if at_least else "") + (f"{rounded:,g}" if rounded < 1e6 else f"{value:.0e}")
