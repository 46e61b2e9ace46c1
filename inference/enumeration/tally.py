"""Running sums over subsets, kept apart by score so that one pass serves every strength."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

import numpy as np

from bayesieve.inference.enumeration.subsets import Block, indicator
from bayesieve.inference.results.records import record
from bayesieve.models.checks import Array, Floats, Ints

NOTHING = -1e300
"""The peak of a score that no subset with any mass has. Finite, so that differences are too."""

_COST_OF_A_COUNT, _COST_OF_A_COLUMN, _OVERHEAD = 16, 3, 64
"""Relative times, to choose between counting each slot and a matrix product over all columns."""


def log_sum_exp(values: Floats, axis: int = -1) -> Floats:
    """SciPy's `logsumexp` without its overhead, which would be most of a small fit."""
    top = np.maximum(values.max(axis=axis, keepdims=True), NOTHING)
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(np.exp(values - top).sum(axis=axis)) + top.squeeze(axis))


@record
@dataclass(frozen=True, eq=False)
class Tally:
    """For each of V values of one score, sums of base prior × evidence over its subsets."""

    values: Floats  # (V,), in order
    peak: Floats  # (V,): the log of the largest term, which is the unit of the two sums
    by_column: Floats  # (V, p): over the subsets that hold each column
    by_size: Floats  # (V, largest size + 1)
    log_prior: Floats  # (V,): the log of the summed base prior alone, if there is a score

    @property
    def log_mass(self) -> Floats:
        """(V,): the log of the whole sum."""
        with np.errstate(divide="ignore"):
            return np.asarray(self.peak + np.log(self.by_size.sum(axis=1)))

    def arrays(self, source: int) -> dict[str, Array]:
        """The fields by name, for a checkpoint."""
        return {f"{field.name}_{source}": getattr(self, field.name) for field in fields(self)}

    @classmethod
    def read(cls, arrays: Mapping[str, Array], source: int) -> Tally:
        """The inverse of `arrays`."""
        return cls(*(arrays[f"{field.name}_{source}"] for field in fields(cls)))


def together(*parts: Sequence[Tally]) -> list[Tally]:
    """Source by source, the tally of all the parts' subsets."""
    return [_merged(alike) for alike in zip(*parts, strict=True)]


def _merged(tallies: Sequence[Tally]) -> Tally:
    if len(tallies) == 1:
        return tallies[0]
    values, peaks, by_column, by_size, log_priors = (
        np.concatenate([getattr(tally, field.name) for tally in tallies]) for field in fields(Tally)
    )
    order = np.argsort(values, kind="stable")
    distinct, starts = np.unique(values[order], return_index=True)
    peak = np.maximum.reduceat(peaks[order], starts)
    scale = np.exp(peaks - peak[distinct.searchsorted(values)])[:, None]
    return Tally(
        values=distinct,
        peak=peak,
        by_column=np.add.reduceat((by_column * scale)[order], starts),
        by_size=np.add.reduceat((by_size * scale)[order], starts),
        log_prior=np.logaddexp.reduceat(log_priors[order], starts),
    )


def _sums(codes: Ints, count: int, labels: Ints, width: int, weights: Floats) -> Floats:
    """(count, width): the weights summed by code and label."""
    cells = codes * width + labels
    return np.bincount(cells.ravel(), weights.ravel(), count * width).reshape(count, width)


def _by_column(block: Block, of_tails: Floats, of_heads: Floats, p: int) -> Floats:
    codes, sums = np.arange(len(of_heads))[:, None, None], np.zeros((len(of_heads), p + 1))
    for rows, mass in ((block.heads, of_heads), (block.tails, of_tails)):
        if _COST_OF_A_COUNT * len(codes) * rows.shape[1] > _COST_OF_A_COLUMN * p + _OVERHEAD:
            sums[:, 1:] += mass @ indicator(rows, np.arange(p))
        else:
            sums += _sums(codes, len(codes), rows.T + 1, p + 1, mass.repeat(rows.shape[1], axis=0))
    return sums[:, 1:]


def plain_tally(block: Block, log_mass: Floats, p: int, largest: int) -> Tally:
    """The tally of a block without a score. It overwrites `log_mass`."""
    peak = float(log_mass.max(initial=NOTHING))
    log_mass -= peak
    return scaled_tally(block, peak, np.exp(log_mass, out=log_mass), p, largest)


def scaled_tally(block: Block, peak: float, mass: Floats, p: int, largest: int) -> Tally:
    """The same from masses in units of the largest, whose log is `peak`."""
    tail_sizes, head_sizes = (block.tails >= 0).sum(axis=1), (block.heads >= 0).sum(axis=1)
    each_size = np.arange(block.tails.shape[1] + 1)[:, None]
    by_tail_size = (each_size == tail_sizes).astype(float) @ mass
    of_tails, of_heads = mass @ np.ones(mass.shape[1]), by_tail_size.sum(axis=0)
    by_size = np.bincount((each_size + head_sizes).ravel(), by_tail_size.ravel(), largest + 1)
    by_column = _by_column(block, of_tails[None], of_heads[None], p)
    return Tally(
        values=np.zeros(1),
        peak=np.array([peak]),
        by_column=by_column,
        by_size=by_size[None, : largest + 1],
        log_prior=np.full(1, NOTHING),
    )


def _scaled(codes: Ints, count: int, logs: Floats) -> tuple[Floats, Floats]:
    """The largest of the logs for each code, and each term in units of its code's largest."""
    peak = np.full(count, NOTHING)
    np.maximum.at(peak, codes.ravel(), logs.ravel())
    return peak, np.exp(logs - peak.take(codes))


def scored_tally(
    block: Block,
    log_mass: Floats,
    log_prior: Floats,
    score: tuple[Floats, Ints],
    p: int,
    largest: int,
) -> Tally:
    """The tally of a block, given its distinct scores and each subset's position among them."""
    values, codes = score
    count = len(values)
    tails, heads = block.shape
    peak, mass = _scaled(codes, count, log_mass)
    of_tails = _sums(codes, count, np.arange(tails)[:, None], tails, mass)
    of_heads = _sums(codes, count, np.arange(heads), heads, mass)
    sizes = np.minimum(block.sizes, largest)
    if len(sizes) == 1:  # the head settles the size
        each = np.arange(count)[:, None].repeat(heads, axis=1)
        by_size = _sums(each, count, sizes, largest + 1, of_heads)
    else:
        by_size = _sums(codes, count, sizes, largest + 1, mass)
    top, prior = _scaled(codes, count, np.broadcast_to(log_prior, block.shape))
    totals = np.bincount(codes.ravel(), prior.ravel(), count)
    kept = totals > 0
    by_column = _by_column(block, of_tails[kept], of_heads[kept], p)
    log_totals = top[kept] + np.log(totals[kept])
    return Tally(values[kept], peak[kept], by_column, by_size[kept], log_totals)
