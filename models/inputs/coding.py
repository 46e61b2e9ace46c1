"""From the table X to the coded columns of its terms, for training rows and for new ones."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from bayesieve.models.checks import Array, Floats, InputError, Ints, listing
from bayesieve.models.effects import RandomEffect
from bayesieve.models.inputs import data
from bayesieve.models.inputs.categories import Categories
from bayesieve.models.projection import Projection, Rows, independent
from bayesieve.models.terms import Terms


class Coded(NamedTuple):
    """Some rows as numbers."""

    candidates: pd.DataFrame  # the columns of each term in turn
    always: pd.DataFrame  # columns that join the covariates


class Sources(NamedTuple):
    """Pairs of a term and a column of X that it reads. The term -1 is one that is always in."""

    terms: Ints
    columns: Ints


@dataclass(frozen=True, eq=False, kw_only=True)
class Coding:
    """How X is read. In this plain case each column is a number, and a term of its own."""

    names: pd.Index  # of the terms
    terms: Terms  # before any redundant column is dropped
    argument: Any = None  # `terms=`, from which it is learned again
    recodes: ClassVar[bool] = False  # whether the coded columns may differ from those of X
    reads_all: ClassVar[bool] = False  # whether new rows bring their groups and offset in X

    def code(self, frame: pd.DataFrame, name: str = "X_new") -> Coded:
        """`frame` has the columns of the training X."""
        return Coded(data.numeric(name, frame), frame.iloc[:, :0])

    @property
    def sources(self) -> Sources:
        """Which columns of X each term reads."""
        every = np.arange(len(self.names))
        return Sources(every, every)

    def measured(self, columns: pd.Index) -> Array:
        """Which of these coded columns may be standardised within studies."""
        return np.ones(len(columns), bool)

    def margins(self, term: int) -> Ints:
        """The earlier terms with which this one must be able to share a model."""
        return np.empty(0, int)

    def groups(self, table: Any) -> tuple[RandomEffect, ...] | None:
        """The random effects, if they are read from the same table as the candidates."""
        return None

    def offset(self, table: Any) -> pd.Series | None:
        """The offset, likewise."""
        return None


@dataclass(frozen=True, eq=False, kw_only=True)
class Blocks(Coding):
    """Some columns of X are factors, or `terms=` joins some."""

    factors: dict[int, Categories]  # by position in X
    order: Ints  # of the numeric columns followed by each factor's, term by term
    coded_names: pd.Index
    owners: Ints  # the term of each column of X
    recodes = True

    @property
    def sources(self) -> Sources:
        """Each column of X is in one term."""
        return Sources(self.owners, np.arange(len(self.owners)))

    @classmethod
    def learn(cls, frame: pd.DataFrame, given: Mapping[Hashable, Any] | None) -> Blocks:
        """From a table of floats and categories. A named term takes its first column's place."""
        argument = None if given is None else _checked(given, frame.columns)
        labels = frame.columns.tolist()
        is_factor = np.array(list(map(data.is_categorical, frame.dtypes)))
        factors = {
            at: Categories.learn(frame.iloc[:, at]) for at in np.flatnonzero(is_factor).tolist()
        }
        coded = [labels[at] for at in np.flatnonzero(~is_factor)]
        places = {at: [place] for place, at in enumerate(np.flatnonzero(~is_factor).tolist())}
        for at, factor in factors.items():
            levels = factor.contrasts(frame.iloc[:, at])[0]
            places[at] = list(range(len(coded), len(coded) + len(levels)))
            coded += [f"{labels[at]}[{level}]" for level in levels]
        owner = {column: name for name, columns in (argument or {}).items() for column in columns}
        members: dict[Hashable, list[int]] = {}
        for at, label in enumerate(labels):
            members.setdefault(owner.get(label, label), []).extend(places[at])
        order = np.concatenate(list(members.values()))
        numbers = {name: number for number, name in enumerate(members)}
        return cls(
            names=pd.Index(list(members), tupleize_cols=False) if argument else frame.columns,
            terms=Terms.of(list(map(len, members.values()))),
            argument=argument,
            factors=factors,
            order=order,
            owners=np.array([numbers[owner.get(label, label)] for label in labels]),
            coded_names=distinct([coded[place] for place in order]),
        )

    def code(self, frame: pd.DataFrame, name: str = "X_new") -> Coded:
        """`frame` has the columns of the training X."""
        numbers = frame.iloc[:, np.delete(np.arange(frame.shape[1]), list(self.factors))]
        parts = [data.numeric(name, numbers).to_numpy()]
        parts += [factor.contrasts(frame.iloc[:, at])[1] for at, factor in self.factors.items()]
        values = np.asfortranarray(np.hstack(parts)[:, self.order])
        table = pd.DataFrame(values, frame.index, self.coded_names, copy=False)
        return Coded(table, frame.iloc[:, :0])

    def measured(self, columns: pd.Index) -> Array:
        """Not the indicators, whose standardised span would depend on the reference level."""
        indicators = sum(max(1, len(factor.levels) - 1) for factor in self.factors.values())
        return columns.isin(self.coded_names[self.order < len(self.order) - indicators])


def distinct(names: list[Any]) -> pd.Index:
    """The names of coded columns, if none repeats."""
    index: pd.Index = pd.Index(names, tupleize_cols=False)
    if index.has_duplicates:
        repeated = listing(index[index.duplicated()].unique())
        raise InputError(f"Several coded columns would be named {repeated}. Rename one in X.")
    return index


def _checked(given: Any, columns: pd.Index) -> dict[Hashable, list[Hashable]]:
    """The argument `terms` as a private dictionary of lists."""
    if not isinstance(given, Mapping):
        raise InputError(
            'terms maps each name to its columns, as in {"dose": ["dose", "dose_squared"]}. '
            f"It cannot be a {type(given).__name__}."
        )
    terms: dict[Hashable, list[Hashable]] = {}
    owner: dict[Hashable, Hashable] = {}
    for name, members in given.items():
        wanted = list(members) if pd.api.types.is_list_like(members) else [members]
        if not wanted:
            raise InputError(f"The term {name!r} has no columns.")
        at = columns.get_indexer(pd.Index(wanted, tupleize_cols=False))
        if (at < 0).any():
            lacking = [column for column, place in zip(wanted, at, strict=True) if place < 0]
            raise InputError(f"The term {name!r} names {listing(lacking)}, which X lacks.")
        terms[name] = columns[at].tolist()
        for column in terms[name]:
            if column in owner:
                raise InputError(
                    f"Column {column!r} is in the terms {owner[column]!r} and {name!r}. A column "
                    "can be in only one."
                )
            owner[column] = name
    if taken := [name for name in terms if name in columns and name not in owner]:
        raise InputError(f"The terms {listing(taken)} have the names of other columns of X.")
    return terms


def without_redundancy(
    coding: Coding, rows: Rows, projection: Projection, roots: Floats
) -> tuple[Terms, Ints]:
    """The terms, and their columns, less those that add nothing to the span of a term.

    A column adds nothing if the intercept, the covariates, the term's parents and its earlier
    columns explain it. A term with nothing to add keeps one column, and can never enter.
    `roots` are those of the rows' weights.
    """
    terms = coding.terms
    every = np.arange(len(coding.names))
    widths = terms.widths(every)
    kept = [terms.columns(every[term : term + 1]) for term in every]
    is_void = terms.summed(np.isfinite(projection.length).astype(int)) == 0

    def adding(term: int, others: Ints) -> Ints:
        columns = np.concatenate([*(kept[other] for other in others), kept[term]])
        new = np.array(independent(projection.design(rows, columns) * roots)[0], int)
        return np.asarray(columns[new[new >= len(columns) - len(kept[term])]])

    parents: list[list[int]] = []
    for term in every.tolist():
        margins = coding.margins(term)
        needed = margins if terms.parents.size else margins[:0]
        if widths[term] > 1 or len(margins):
            own = adding(term, needed)
            if len(margins) > len(needed) and len(adding(term, margins)) < len(own):
                raise InputError(
                    f"{coding.names[term]!r} overlaps its main effects, as it does where some "
                    "combination of levels has no row. Fit it with heredity=True."
                )
            is_void[term] = not len(own)
            kept[term] = own if len(own) else kept[term][:1]
        parents.append(needed[~is_void[needed]].tolist())
    return Terms.of(list(map(len, kept)), parents), np.concatenate(kept)
