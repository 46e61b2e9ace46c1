"""What a matrix of genes holds besides measurements: notes on the genes, and leftover reads."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bayesieve.io.grid import Grid
from bayesieve.io.words import COUNTER, GENE_ID, ID_NAME, TOTAL, is_number, is_word
from bayesieve.models.checks import InputError, listing, warn
from bayesieve.models.inputs.labels import positions

_NOTE = re.compile(
    r"name|(gene[ _.]?)?(description|title|(bio)?type|length)|eff(ective)?[ _.]?length|cytoband"
    r"|locus|strand|gc([ _.]?content)?|gweight|gorder"
    r"|basemean|log2?[ _.]?(fc|foldchange)|lfcse|p[ _.]?value|padj|adj\.p\.val|fdr|aveexpr|logcpm",
    re.IGNORECASE,
)
_CHROMOSOME = re.compile(r"#?(chr|chrom|chromosome|seqnames?)([ _.]name)?", re.IGNORECASE)
_POSITION = re.compile(
    r"(chrom|gene|tx)?[ _.]?(start|end|stop)([ _.]position)?|width|pos(ition)?|genomic_coordinate",
    re.IGNORECASE,
)
_FEWEST_WORDS = 3
"""A column needs this many words among rows of numbers to be a note, not a faulty sample."""


def notes_by_name(names: Sequence[str]) -> set[int]:
    """The positions of the names that describe genes, where samples are expected."""
    patterns = [GENE_ID, _NOTE, TOTAL, _CHROMOSOME]
    if any(map(_CHROMOSOME.fullmatch, names)):  # else Start and End may well be two samples
        patterns.append(_POSITION)
    return {at for at, name in enumerate(names) if any(p.fullmatch(name) for p in patterns)}


def note_columns(grid: Grid) -> set[int]:
    """The columns of a matrix with genes in rows that are not samples."""
    if grid.gct:
        return set(range(1 + grid.gct.gene_notes))
    notes = notes_by_name(grid.header)
    others = [at for at in range(1, len(grid.header)) if at not in notes]
    measured = [
        row for row in grid.head if 2 * sum(is_number(row[at]) for at in others) >= len(others)
    ]
    for at in others:
        column = [row[at] for row in measured]
        if not any(map(is_number, column)) and sum(map(is_word, column)) >= _FEWEST_WORDS:
            notes.add(at)
    return notes


def gene_column(grid: Grid, first: int) -> str | bool:
    """The `index` of a matrix with genes in rows: True if the first column names them."""
    name = grid.header[first]
    if grid.gct or ID_NAME.fullmatch(name) or GENE_ID.fullmatch(name):
        return True
    if any(is_word(row[first]) for row in grid.head) and not _CHROMOSOME.fullmatch(name):
        return True
    ids = [at for at, other in enumerate(grid.header) if GENE_ID.fullmatch(other)]
    if symbols := [at for at in ids if is_word(grid.head[0][at])] or ids:
        return grid.header[symbols[0]]
    warn(
        [
            f"{grid.path}: the rows are named by the column {name!r}, which may be a sample. "
            "Say which column names them with index=."
        ]
    )
    return True


def sample_positions(
    path: Path, names: dict[int, Any], notes: set[int], sample_ids: pd.Index | None
) -> list[int]:
    """Which of the names are samples: those in `sample_ids`, or else all but the notes.

    Unnamed ones are kept, for the caller to drop if they are empty and to refuse if not.
    """
    if sample_ids is None:
        samples = [at for at in names if at not in notes]
    else:
        found = positions(pd.Index(list(names.values())), sample_ids) >= 0
        samples = [at for at, has in zip(names, found, strict=True) if has or names[at] == ""]
        if not found.any():
            own = [str(name) for at, name in names.items() if at not in notes]
            remedy = "Check samples= and the column of ids in both tables."
            if any(name.rpartition("-")[0] in sample_ids for name in own):
                remedy = (
                    "Those look like the samples' patients. Join the table of patients to that of "
                    "samples, such as cBioPortal's data_clinical_sample.txt, and use its ids."
                )
            raise InputError(
                f"{path} has the samples {listing(own, 4)}, but the outcomes are for "
                f"{listing(sample_ids, 4)}. {remedy}"
            )
    left_out = sorted(set(names) - set(samples))
    if described := [names[at] for at in left_out if at in notes]:
        warn([f"{path}: left out as notes on the genes, not samples: {listing(described)}."])
    if unknown := [names[at] for at in left_out if at not in notes]:
        warn([f"{path}: left out for lack of an outcome ({len(unknown):,}): {listing(unknown)}."])
    return samples


def without_counters(path: Path, table: pd.DataFrame) -> pd.DataFrame:
    """The table without the variables that tally unassigned reads."""
    counters = [name for name in table.columns.tolist() if COUNTER.fullmatch(str(name))]
    if not counters:
        return table
    if "no_feature" in counters and "ambiguous" in table.columns:  # as early HTSeq named them
        counters.append("ambiguous")
    warn([f"{path}: left out as tallies of reads that belong to no gene: {listing(counters)}."])
    return table.drop(columns=counters)


def check_counts_have_header(grid: Grid, variables: pd.Index) -> None:
    """HTSeq writes no header unless asked, so its first gene would name the samples."""
    first, *samples = grid.header
    named = ID_NAME.fullmatch(first) or GENE_ID.fullmatch(first)
    if not named and all(map(str.isdigit, samples)) and any(map(COUNTER.fullmatch, variables)):
        raise InputError(
            f"{grid.path} seems to have no header: it starts with the counts of {first!r}. "
            "Add a row of sample names; if these are names, call the first column 'id'."
        )


def check_gct(grid: Grid, rows: int) -> None:
    """A GCT file states its size, so a cut download shows."""
    if gct := grid.gct:
        samples = len(grid.header) - 1 - gct.gene_notes
        if (rows, samples) != (gct.genes, gct.samples):
            raise InputError(
                f"{grid.path} states {gct.genes:,} genes and {gct.samples:,} samples, but holds "
                f"{rows:,} and {samples:,}. Download it again, or correct its second line."
            )


def warn_of_genes_in_rows(grid: Grid) -> None:
    """For a file that is read with samples in rows, though it starts as a matrix of genes does."""
    gene_first = GENE_ID.fullmatch(grid.header[0]) and 1 in notes_by_name(grid.header[:2])
    if grid.gct or gene_first:
        warn([f"{grid.path} seems to have genes in rows. If so, pass samples='columns'."])
