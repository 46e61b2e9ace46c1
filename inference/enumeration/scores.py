"""The knowledge scores of a whole block of subsets at once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesieve.inference.enumeration.subsets import Block, indicator, used_columns
from bayesieve.models.checks import Array, Floats, Ints
from bayesieve.models.knowledge import LONGEST_PATH, ScoreTable
from bayesieve.models.projection import blocks

MAX_TABULATED = 26
"""The most pathway members for which the cover of every subset is tabulated, at a byte each."""

MAX_COVERED = 10
"""The largest subset whose cover is found without that table."""


@dataclass(frozen=True, eq=False)
class Scorer:
    """One source's score."""

    source: ScoreTable
    every_cover: Array | None  # by the bit mask of the selected pathway members

    @classmethod
    def of(cls, source: ScoreTable, tabulated: bool) -> Scorer:
        """If `tabulated`, covers are found once for all subsets. A `Cube` plan needs that."""
        if tabulated and source.kind == "cover":
            return cls(source, _cover_tables(source.table[None, 1:])[0][0])
        return cls(source, None)

    def __call__(self, block: Block) -> tuple[Floats, Ints]:
        """The distinct scores in order, and (T, H) the position of each subset's among them."""
        if self.source.kind == "distance":
            # One integer carries both the summed distance and the number of pairs.
            base = (block.heads.shape[1] + block.tails.shape[1]) ** 2 // 2 + 1
            steps = np.arange(1, LONGEST_PATH + 1)
            keys = self._pair_sums(block, np.append(0.0, steps * base + 1))
        elif self.source.kind == "edges":
            keys = self._pair_sums(block, np.array([0.0, 2.0]))
        else:
            keys = np.maximum(self._covers(block), 1).astype(np.intp) - 1
        found = np.flatnonzero(counts := np.bincount(keys.ravel()))
        scores = found.astype(float)
        if self.source.kind == "distance":
            scores = np.maximum(found // base / np.maximum(found % base, 1) - 1, 0)
        values = np.unique(scores)
        counts[found] = values.searchsorted(scores)
        return values, counts.take(keys)

    @cached_property
    def _row(self) -> Ints:
        return np.append(self.source.index, 0)

    def _pair_sums(self, block: Block, worth: Floats) -> Ints:
        """The sum over each subset's pairs of `worth` at the pair's entry in the table."""
        table, row = self.source.table, self._row

        def within(columns: Ints) -> Floats:
            first, second = np.nonzero(np.tri(columns.shape[1], k=-1))
            rows = row[columns.T]
            return np.asarray(worth[table[rows[first], rows[second]]].sum(axis=0))

        sums = within(block.heads) + within(block.tails)[:, None]
        if block.tails.size:
            used = used_columns(block.heads)
            to_head = worth[table[row[block.tails.T][:, :, None], row[used]]].sum(axis=0)
            sums += to_head @ indicator(block.heads, used).T
        return np.asarray(sums.astype(np.intp))

    def _covers(self, block: Block) -> Array:
        if self.every_cover is not None:
            bits = (1 << self.source.index) >> 1  # row r has the bit 2^(r - 1), and row 0 none
            return self.every_cover.take(block.summed(bits), mode="clip")  # repeats may overflow
        table, covers = self.source.table, np.empty(block.shape, np.uint8)
        in_tail = table[self._row[block.tails]].sum(axis=1, dtype=np.float32)
        for some in blocks(len(block.heads), table.shape[1] + 2 ** block.heads.shape[1]):
            # One more column needs no more pathways if it lies in a pathway of some least cover.
            least, traces = _cover_tables(table[self._row[block.heads[some]]])
            in_least = np.take_along_axis(least, least.shape[1] - 1 - traces, 1) < least[:, -1:]
            outside = (in_tail @ in_least.T.astype(np.float32) == 0) & in_tail.any(axis=1)[:, None]
            covers[:, some] = least[:, -1] + outside
        return covers


def _cover_tables(members: Array) -> tuple[Array, Ints]:
    """The least cover of every part of H subsets of k columns, given (H, k, pathways) membership.

    Returns (H, 2^k) by bit mask, and each pathway's trace on the subset, (H, pathways). Some
    pathway covers a part's last column, so K(S) = 1 + the least K(S minus such a pathway).
    """
    count, k, pathways = members.shape
    traces = np.zeros((count, pathways), np.intp)
    least = np.zeros((count, 2**k), np.uint8)
    row = np.arange(count)[:, None] * 2**k  # where each subset starts in the flat table
    for slot in range(k):
        holds = members[:, slot] > 0
        degree = holds.sum(axis=1)
        # Traces on the earlier columns, those of the pathways that hold this one first.
        choices = -np.sort(-traces * holds, axis=1)[:, : degree.max()]
        for some in blocks(2**slot, count):
            parts, best = np.arange(some.start, some.stop), least[:, some].copy()
            for choice in choices.T[choices.any(axis=0)]:
                np.minimum(best, least.take(row + (parts & ~choice[:, None])), out=best)
            least[:, 2**slot :][:, some] = best + (degree > 0)[:, None]
        traces += holds.astype(np.intp) << slot
    return least, traces
