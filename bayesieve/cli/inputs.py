"""The files that a command reads, with the options that say how."""

import math
from argparse import Namespace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import networkx as nx
import pandas as pd

import bayesieve as bs
from bayesieve.io import files
from bayesieve.io.coding import doubts_about_codes
from bayesieve.io.outcomes import matched, side_by_side
from bayesieve.models.checks import InputError, listing, warn
from bayesieve.models.inputs import data


def read_samples(
    options: Namespace, drop_unmatched: bool = False, ids: Any = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table; and all that is known of its samples, the second table's columns included.

    `ids` names the column that labels the rows if nothing else does.
    """
    outcomes = None
    if options.outcome:
        how = _how(options, options.outcome)
        index = options.outcome_id or True
        outcomes = bs.read_table(options.outcome, index=index, decimal=options.decimal, **how)
    table, notes = _table_and_notes(options, outcomes, ids)
    if table.index.equals(pd.RangeIndex(len(table))) or table.index.has_duplicates:
        if outcomes is not None:
            raise InputError(f"{options.table} needs ids to be matched to --outcome. Pass --id.")
        table.index = notes.index = pd.RangeIndex(1, len(table) + 1, name="row")
    if outcomes is None:
        return table, side_by_side(notes, table)

    own_ids, outcomes = outcomes.index, matched(outcomes, table.index)
    if len(lacking := table.index.difference(outcomes.index, sort=False)):
        problem = f"{options.outcome} lacks the samples {listing(lacking, 4)} of {options.table}"
        if outcomes.index.empty or not drop_unmatched:
            remedy = "Check --samples, --id and --outcome-id"
            if len(outcomes) and options.command == "fit":
                remedy += ", or leave them out with --drop-incomplete rows"
            raise InputError(f"{problem}; its own are {listing(own_ids, 4)}. {remedy}.")
        warn([f"{problem}, so those {len(lacking):,} are left out."])
        table, notes = table.drop(lacking), notes.drop(lacking)
    return table, side_by_side(outcomes, notes, table)


def _table_and_notes(
    options: Namespace, outcomes: pd.DataFrame | None, ids: Any
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The measurements, and what their own file says of the samples apart from them."""
    path = options.table
    how = _how(options, path)
    if "series_matrix" in path.name:
        return bs.read_geo(path, **how)
    how |= {"index": options.id, "samples": options.samples}
    reading = how | {
        name: getattr(options, name) for name in ("decimal", "sheet", "layer", "repeated")
    }
    if outcomes is not None and options.samples == "columns":
        reading["sample_ids"] = outcomes.index
    elif outcomes is not None and options.id is None:
        reading["index"] = True
    table = bs.read_table(path, **reading)
    if files.kind(path) == ".h5ad":
        return table, bs.read_table(path, layer="obs", **how)
    if reading["index"] is None and table.index.dtype.kind in "iu" and ids in table.columns:
        table = bs.read_table(path, **reading | {"index": ids})
    return table, table.iloc[:, :0]


def _how(options: Namespace, path: Path) -> dict[str, Any]:
    """What every table is read with. `check_codes` speaks of only the columns that are used."""
    return {
        "encoding": encoding_of(options, path),
        "missing": options.missing or [],
        "match_case": options.match_case,
    }


def encoding_of(options: Namespace, path: Path) -> str:
    """The encoding that was given for this file, or else for all."""
    given = {}
    for setting in options.encoding:
        name, _, encoding = setting.rpartition("=")
        if name and not Path(name).exists():
            raise InputError(f"--encoding {setting}: there is no file {name}.")
        given[Path(name).resolve() if name else None] = encoding
    return str(given.get(path.resolve(), given.get(None, "utf-8")))


def check_codes(options: Namespace, X: pd.DataFrame, always_used: pd.DataFrame | None) -> None:
    """A code such as -9 in the response or a covariate would spoil every result, so ask first."""
    if options.missing is not None:
        return
    if always_used is not None:
        if doubts := doubts_about_codes("The input", always_used.select_dtypes("number")):
            raise InputError(doubts[0])
        warn(doubts_about_codes("The input", always_used))  # "none" may be a level beside doses
    warn(doubts_about_codes(options.table, X))


def read_offset(options: Namespace, known: pd.DataFrame) -> pd.Series | None:
    """The offset's column, or the log of the exposure's."""
    if options.offset and options.exposure:
        raise InputError("--offset and --exposure say the same thing. Pass one of them.")
    if not options.exposure:
        return take(known, [options.offset]).iloc[:, 0] if options.offset else None
    exposure = data.numeric("the input", take(known, [options.exposure])).iloc[:, 0]
    if len(rows := exposure.index[exposure <= 0]):
        raise InputError(f"The exposure {exposure.name!r} is not positive in rows {listing(rows)}.")
    return exposure.map(math.log)


def read_network(options: Namespace) -> nx.Graph[str]:
    """The network, from a SIF file or an edge list."""
    path, columns = options.network, options.network_columns
    encoding = encoding_of(options, path)
    if files.kind(path) == ".sif":
        if columns:
            raise InputError(f"--network-columns is for an edge list, and {path} is a SIF file.")
        return bs.read_sif(path, encoding=encoding)
    if columns and all(map(str.isdecimal, columns)):
        columns = [int(position) - 1 for position in columns]
        if min(columns) < 0:
            raise InputError("--network-columns counts positions from 1.")
    return bs.read_edges(path, columns, encoding=encoding)


def take(known: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """The named columns. A name that is not there is an error that suggests the nearest."""
    if lacking := [name for name in names if name not in known.columns]:
        advice = "pass --no-id" if known.index.name in lacking else "check --samples and --outcome"
        if "," in lacking[0]:
            raise InputError(f"There is no column {lacking[0]!r}. Part several names by spaces.")
        folded = {str(name).casefold(): name for name in known.columns}
        near = [folded[name] for name in get_close_matches(lacking[0].casefold(), folded)]
        found = f"the nearest is {near[0]!r}" if near else f"there are {listing(known.columns)}"
        raise InputError(
            f"There is no column {listing(lacking)}; {found}. If the name is right, {advice}."
        )
    return known[names]
