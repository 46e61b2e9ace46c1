"""How the subsets are cut into blocks and shards."""

from dataclasses import dataclass

from bayesieve.inference.results.records import record


@record
@dataclass(frozen=True)
class Layout:
    """These defaults only tune the speed. A result numbers its shards by them, so it keeps them."""

    free_columns: int = 17  # of a `Cube` block: enough to hide NumPy's overhead, and fit the cache
    block_cells: int = 2**17  # of a `Growth` block, likewise
    listed_rows: int = 2**14  # of a `Listed` block
    shards: int = 2**13  # the result notes each one's mass, so that a later pass can skip most
    scored_shards: int = 2**8  # fewer with knowledge, where it notes that for each score
    cube_share: int = 8  # visiting all 2^p subsets is quicker than picking out one in this many
