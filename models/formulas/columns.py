"""The columns that a formula makes of a table."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesieve.models.checks import Array, Floats, InputError, Ints, listing, warn
from bayesieve.models.effects import RandomEffect
from bayesieve.models.formulas.expressions import Contrast, Labels, Scope, names_in
from bayesieve.models.formulas.syntax import Formula, Part, Product, Sides, name_of, products
from bayesieve.models.inputs import data
from bayesieve.models.inputs.categories import Categories, as_category
from bayesieve.models.inputs.coding import Coded, Coding, Sources, distinct
from bayesieve.models.terms import Terms


class _Block(NamedTuple):
    """Named columns."""

    names: list[str]
    values: Floats  # (n, names)

    def times(self, other: _Block) -> _Block:
        """Each of these columns times each of the other's."""
        data.check_cells("An interaction", len(self.values), len(self.names) * len(other.names))
        values = self.values[:, :, None] * other.values[:, None, :]
        names = [f"{mine}:{theirs}" for mine in self.names for theirs in other.names]
        return _Block(names, values.reshape(len(values), -1))


@dataclass(frozen=True)
class Roles:
    """A formula's terms for one table."""

    intercept: bool
    candidates: list[Product]  # main effects first
    always: list[Product]

    @classmethod
    def of(cls, formula: Formula, sides: Sides, columns: Sequence[str]) -> Roles:
        """A dot stands for the columns that are not in the response, an offset or a grouping."""
        labels = [group.labels for group in sides.groups]
        taken = variables([sides.response, sides.offsets, *labels])
        available = [column for column in columns if column not in taken]
        intercept, terms = sides.fixed(available)
        kept: list[Product] = []
        for text in formula.always:
            kept += [(Part(text, True),)] if text in columns else filter(None, products(text))
        every = {frozenset(term): term for term in [*kept, *terms]}
        every = {key: every[key] for key in map(frozenset, [*terms, *kept])}
        always = set(map(frozenset, kept))
        if formula.heredity:
            always |= {margin for term in kept for margin in _margins(term)}
        ordered = sorted(every, key=len)
        candidates = [every[key] for key in ordered if key not in always]
        if not candidates:
            raise InputError(f"{formula.text!r} leaves no term to select.")
        return cls(intercept, candidates, [every[key] for key in ordered if key in always])


def variables(terms: Iterable[Product]) -> set[str]:
    """The names that these terms read."""
    return {name for term in terms for part in term for name in names_in(part)}


def _margins(term: Product) -> list[frozenset[Part]]:
    """The products of some of its parts."""
    return [frozenset(some) for count in range(1, len(term)) for some in combinations(term, count)]


@dataclass(frozen=True, eq=False)
class _Maker:
    """Makes the columns of terms. It learns levels, knots and moments from its first table."""

    present: set[frozenset[Part]]  # the formula's terms, with the intercept
    heredity: bool
    learned: dict[str, dict[str, Any]] = field(default_factory=dict)
    factors: dict[Part, Categories] = field(default_factory=dict)

    def blocks(self, terms: list[Product], columns: dict[str, Any], n: int) -> list[_Block]:
        """One for each term."""
        scope = Scope(columns, self.learned)
        values = {part: scope(part) for part in dict.fromkeys(p for term in terms for p in term)}
        return [
            reduce(_Block.times, (self._block(part, values[part], term, n) for part in term))
            for term in terms
        ]

    def _block(self, part: Part, value: Any, term: Product, n: int) -> _Block:
        if isinstance(value, pd.Series) and value.dtype.kind not in "biuf":
            value = Labels(value)
        if isinstance(value, Labels) and len(value.column) == n:
            return self._factor(part, value.column, value.contrast, term)
        values = _by_row(part, value, n).reshape(n, -1)
        if values.shape[1] == 1:
            return _Block([part.text], values)
        return _Block([f"{part.text}[{at + 1}]" for at in range(values.shape[1])], values)

    def _factor(self, part: Part, column: pd.Series, contrast: Contrast, term: Product) -> _Block:
        """As in R, a level is left out where the term without this factor is in the formula."""
        column = column.rename(part.text)
        if part not in self.factors:
            self.factors[part] = Categories.learn(as_category("data", column), contrast.reference)
        factor = self.factors[part]
        levels, values = list(factor.levels), factor.indicators(column)
        if frozenset(term) - {part} in self.present and len(levels) > 1:
            if len(term) > 1 and not self.heredity:
                # Alone, a product of plain indicators would depend on the reference level.
                levels, values = levels[1:], (values - factor.shares)[:, 1:]
            elif contrast.sums_to_zero:
                levels, values = levels[:-1], values[:, :-1] - values[:, -1:]
            else:
                levels, values = levels[1:], values[:, 1:]
        return _Block([f"{part.text}[{level}]" for level in levels], values)


def _by_row(part: Part, value: Any, n: int) -> Floats:
    values = np.asarray(value) if isinstance(value, np.ndarray | pd.Series) else np.empty(0)
    if values.shape[:1] != (n,) or values.ndim > 2 or values.dtype.kind not in "biuf":
        raise InputError(f"In the formula, {part.text} must give a number for each row.")
    return values.astype(float)


def _table(blocks: list[_Block], rows: pd.Index, name: str) -> pd.DataFrame:
    values = np.hstack([np.empty((len(rows), 0)), *(block.values for block in blocks)])
    names = distinct([column for block in blocks for column in block.names])
    return data.numeric(name, pd.DataFrame(values, rows, names, copy=False))


@dataclass(frozen=True, eq=False, kw_only=True)
class FormulaCoding(Coding):
    """X holds the variables of a formula."""

    sides: Sides
    roles: Roles
    maker: _Maker
    columns: pd.Index  # of X
    is_factor: Array  # of each of those
    places: dict[frozenset[Part], int]  # of the candidates
    recodes = reads_all = True

    @classmethod
    def learn(cls, frame: pd.DataFrame, formula: Formula) -> FormulaCoding:
        """From a table of floats and categories."""
        sides = Sides.of(formula.text)
        roles = Roles.of(formula, sides, frame.columns.tolist())
        present = {frozenset[Part](), *map(frozenset, [*roles.candidates, *roles.always])}
        maker = _Maker(present, formula.heredity)
        is_factor = np.array(list(map(data.is_categorical, frame.dtypes)))
        columns = _columns(frame, is_factor, "data")
        blocks = maker.blocks([*roles.candidates, *roles.always], columns, len(frame))
        places = {frozenset(term): at for at, term in enumerate(roles.candidates)}
        parents = [_among(term, places) for term in roles.candidates] if formula.heredity else []
        return cls(
            names=distinct(list(map(name_of, roles.candidates))),
            terms=Terms.of([len(block.names) for block in blocks[: len(places)]], parents),
            argument=formula,
            sides=sides,
            roles=roles,
            maker=maker,
            columns=frame.columns,
            is_factor=is_factor,
            places=places,
        )

    @cached_property
    def sources(self) -> Sources:
        """A variable may be in several terms."""
        numbered = [*enumerate(self.roles.candidates), *((-1, term) for term in self.roles.always)]
        pairs = [(at, name) for at, term in numbered for name in variables([term])]
        columns = self.columns.get_indexer(pd.Index([name for _, name in pairs]))
        return Sources(np.array([at for at, _ in pairs])[columns >= 0], columns[columns >= 0])

    def code(self, frame: pd.DataFrame, name: str = "X_new") -> Coded:
        """`frame` has the columns of the training X."""
        terms, count = [*self.roles.candidates, *self.roles.always], len(self.places)
        blocks = self.maker.blocks(terms, _columns(frame, self.is_factor, name), len(frame))
        candidates, always = blocks[:count], blocks[count:]
        return Coded(_table(candidates, frame.index, name), _table(always, frame.index, name))

    def measured(self, columns: pd.Index) -> Array:
        """The numeric variables, if the candidates make nothing else of them."""
        for term in self.roles.candidates:
            is_derived = len(term) > 1 or not term[0].is_name
            if is_derived and not all(part in self.maker.factors for part in term):
                raise InputError(
                    f"standardize_within cannot standardise {name_of(term)!r}. Pass the data "
                    "through bs.standardize_within first."
                )
        plain = [term[0] for term in self.roles.candidates if len(term) == 1]
        return columns.isin([part.text for part in plain if part not in self.maker.factors])

    def margins(self, term: int) -> Ints:
        """An interaction's main effects, whether or not it needs them."""
        return np.array(_among(self.roles.candidates[term], self.places), int)

    def groups(self, table: Any) -> tuple[RandomEffect, ...] | None:
        """The formula's random effects. One whose labels the table lacks is integrated over."""
        if not self.sides.groups:
            return None
        frame = as_data(table)
        if lacking := variables(group.labels for group in self.sides.groups) - set(frame.columns):
            names = listing(sorted(lacking))
            warn([f"There is no column {names}, so its effect is integrated over."])
        return random_effects(self.sides, frame, lacking)

    def offset(self, table: Any) -> pd.Series | None:
        """The sum of the formula's offsets."""
        return offset(self.sides, as_data(table)) if self.sides.offsets else None


def _among(term: Product, places: dict[frozenset[Part], int]) -> list[int]:
    return sorted(places[margin] for margin in _margins(term) if margin in places)


def _columns(frame: pd.DataFrame, is_factor: Array, name: str) -> dict[str, Any]:
    """By name: floats, or labels where the training column held labels."""
    numbers = data.numeric(name, frame.loc[:, ~is_factor])
    columns: dict[str, Any] = dict(zip(numbers.columns, numbers.to_numpy().T, strict=True))
    for label in frame.columns[is_factor]:
        column = data.complete(name, frame[[label]])[label]
        columns[label] = column if data.is_categorical(column.dtype) else column.astype(object)
    return columns


def as_data(table: Any) -> pd.DataFrame:
    """A table whose columns are named by text."""
    if isinstance(table, pd.Series):
        table = table.to_frame().T.infer_objects()
    return data.as_frame("data", data.as_frame("data", table).rename(columns=str))


def response(sides: Sides, frame: pd.DataFrame) -> pd.Series | pd.DataFrame:
    """y: one column, or a table of several."""
    columns: list[pd.Series] = []
    for part in sides.response:
        value = Scope(frame)(part)
        value = value.column if isinstance(value, Labels) else value
        if not isinstance(value, pd.Series):
            value = pd.Series(_by_row(part, value, len(frame)), frame.index, name=part.text)
        columns.append(value.set_axis(frame.index))
    return columns[0] if len(columns) == 1 else pd.concat(columns, axis=1)


def offset(sides: Sides, frame: pd.DataFrame) -> pd.Series:
    """The sum of the offsets."""
    return _numbers([(part,) for part in sides.offsets], frame).sum(axis=1).rename("offset")


def random_effects(
    sides: Sides, frame: pd.DataFrame, lacking: Iterable[str] = ()
) -> tuple[RandomEffect, ...]:
    """Each with its labels, unless one of them is `lacking`, and its slopes."""
    effects = []
    for group in sides.groups:
        labels = None
        if variables([group.labels]).isdisjoint(lacking):
            labels = pd.concat([Scope(frame)(part) for part in group.labels], axis=1)
        slopes = _numbers(group.slopes, frame) if group.slopes else None
        effects.append(RandomEffect(labels, slopes, name=name_of(group.labels)))
    return tuple(effects)


def _numbers(terms: Sequence[Product], frame: pd.DataFrame) -> pd.DataFrame:
    """Terms of one numeric column each."""
    blocks = []
    for term in terms:
        values = np.ones(len(frame))
        for part in term:
            value = Scope(frame)(part)
            if isinstance(value, pd.Series) and pd.api.types.infer_dtype(value) == "string":
                raise InputError(
                    f"{part.text} holds text, but a random slope or an offset needs numbers. For "
                    f"one level, write I({part.text} == {value.dropna().iloc[0]!r})."
                )
            if isinstance(value, pd.Series):
                value = data.measurements("data", value.to_frame()).iloc[:, 0]
            values = values * _by_row(part, value, len(frame))
        blocks.append(_Block([name_of(term)], values[:, None]))
    return _table(blocks, frame.index, "data")
