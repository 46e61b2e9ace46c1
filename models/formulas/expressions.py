"""The value of an expression in a formula, such as log(dose + 1) or bs(age, df=4).

A formula may come from a saved result, so Python never runs it. Its syntax tree is walked here,
and can reach only the data's columns and the functions that are listed here.
"""

import ast
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesieve.models.checks import Floats, InputError, listing, warn
from bayesieve.models.formulas.syntax import QUOTED, Part

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
    ast.Invert: np.logical_not,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
_EQUALITIES: dict[type, Callable[..., Any]] = {ast.Eq: operator.eq, ast.NotEq: operator.ne}

_BY_ROW = {
    name: getattr(np, name)
    for name in (
        *("log", "log2", "log10", "log1p", "exp", "expm1", "sqrt", "square", "abs", "sign"),
        *("sin", "cos", "tanh", "arcsinh", "floor", "ceil", "minimum", "maximum"),
    )
}
"""Functions of each row's values alone. They may be written with np. too."""

_LEARNED = ("bs", "ns", "cr", "cc", "poly", "scale", "center")
"""Of `formulaic`. They learn knots or moments from the training rows, and keep them."""

_CURVES, _TOO_FAR = ("bs", "poly"), 0.25
"""These swing wide beyond the training range. This share of its width beyond it is a warning."""

_SUM, _TREATMENT = ("Sum", "contr.sum"), ("Treatment", "contr.treatment")

_CONSTANTS = {"TRUE": True, "FALSE": False, "np.pi": np.pi, "pi": np.pi}


class Contrast(NamedTuple):
    """How a factor's levels are compared: with a reference, or with their mean."""

    reference: Any = None
    sums_to_zero: bool = False


class Labels(NamedTuple):
    """A factor, before it is coded."""

    column: pd.Series
    contrast: Contrast = Contrast()


@dataclass(frozen=True, eq=False)
class Scope:
    """The columns that expressions may name, and what their functions have learned."""

    columns: Mapping[str, Any] | pd.DataFrame
    learned: dict[str, dict[str, Any]] | None = None  # None where nothing may be learned

    def __call__(self, part: Part) -> Any:
        """A column as it is, an array with a row per sample, or `Labels`."""
        if part.is_name:
            return self._column(part.text)
        try:
            with np.errstate(all="ignore"):  # what is not finite is refused later, by row
                return self._value(_tree(part.text))
        except InputError:
            raise
        except (ValueError, TypeError, LookupError, ArithmeticError, MemoryError) as error:
            raise InputError(f"Cannot compute {part.text}: {error}") from None

    def _column(self, name: str) -> Any:
        if name not in self.columns:
            raise InputError(f"The formula names {name!r}, but the data have no such column.")
        return self.columns[name]

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=bool() | int() | float() | str() | None as value):
                return value
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return [self._value(item) for item in items]
            case ast.Name() | ast.Attribute() if name := _dotted(node):
                return self._named(name)
            case ast.UnaryOp(op=sign, operand=value) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](self._numbers(value))
            case (
                ast.BinOp(left=left, op=sign, right=right)
                | ast.Compare(left=left, ops=[sign], comparators=[right])
            ) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](self._numbers(left), self._numbers(right))
            case ast.Compare(left=left, ops=[sign], comparators=[right]) if (
                type(sign) in _EQUALITIES
            ):
                sides = (np.asarray(self._complete(side), object) for side in (left, right))
                return _EQUALITIES[type(sign)](*sides)
            case ast.Call(func=function) if name := _dotted(function):
                return self._call(name, node)
        raise InputError(
            f"A formula cannot hold {ast.unparse(node)}. Compute it as a column of the data."
        )

    def _named(self, name: str) -> Any:
        if name not in self.columns and name in _CONSTANTS:
            return _CONSTANTS[name]
        if name not in self.columns and name in (*_SUM, *_TREATMENT):
            return Contrast(sums_to_zero=name in _SUM)
        return self._column(name)

    def _complete(self, node: ast.expr) -> Any:
        """A comparison would take a missing value for False."""
        value = self._value(node)
        if isinstance(value, pd.Series | np.ndarray) and (lacking := pd.isna(value)).any():
            rows = value.index[lacking] if isinstance(value, pd.Series) else np.flatnonzero(lacking)
            raise InputError(f"{ast.unparse(node)} has missing values in rows {listing(rows)}.")
        return value

    def _numbers(self, node: ast.expr) -> Floats:
        value = self._complete(node)
        if isinstance(value, Labels | str) or (
            isinstance(value, pd.Series) and value.infer_objects().dtype.kind not in "biuf"
        ):
            raise InputError(f"{ast.unparse(node)} holds labels, where the formula needs numbers.")
        return np.array(value, float)

    def _call(self, name: str, node: ast.Call) -> Any:
        function = _BY_ROW.get(name.removeprefix("np."))
        if function is not None and len(node.args) == function.nin and not node.keywords:
            return function(*map(self._numbers, node.args))
        if function is not None:
            raise InputError(f"In a formula, {name} takes {function.nin} plain argument(s).")
        if name not in _OTHERS and name not in _LEARNED:
            known = ", ".join([*_LEARNED, "C", "I", "offset", *_BY_ROW])
            raise InputError(
                f"A formula cannot call {name}. Compute it as a column of the data, or use one "
                f"of: {known}."
            )
        arguments = [self._value(argument) for argument in node.args]
        options = {str(keyword.arg): self._value(keyword.value) for keyword in node.keywords}
        if name == "Q":
            return self._column(*arguments)
        if name in _OTHERS:
            return _OTHERS[name](*arguments, **options)
        if self.learned is None:
            raise InputError(
                f"{name} learns from the rows, so it cannot be in a response, an offset or a "
                "random slope. Compute it as a column of the data."
            )
        state = self.learned.setdefault(ast.dump(node), {})
        return _transformed(name, self._numbers(node.args[0]), arguments[1:], options, state)


def _transformed(
    name: str, x: Floats, arguments: list[Any], options: dict[str, Any], state: dict[str, Any]
) -> Floats:
    from formulaic.transforms import TRANSFORMS

    counts = [*arguments[:1], options.get("df"), options.get("degree")]
    if not state and any(isinstance(count, int) and count > len(x) for count in counts):
        raise ValueError(f"it would have more columns than the {len(x):,} rows.")
    if name == "bs":  # as in R; otherwise no new row could lie beyond the training rows
        options = {"extrapolation": "extend"} | options
    low, high = state.setdefault("training range", (x.min(), x.max()))
    if name in _CURVES and (np.maximum(low - x, x - high) > _TOO_FAR * (high - low)).any():
        message = (
            f"A curve, {name}(), was fitted from {low:.4g} to {high:.4g}, but the new samples run "
            f"from {x.min():.4g} to {x.max():.4g}. Predictions so far out are not to be trusted."
        )
        warn([message])
    if name == "ns":
        name, arguments, options = "cr", [], {"knots": _natural_knots(x, *arguments, **options)}
    found = TRANSFORMS[name](x, *arguments, **options, _state=state)
    found = getattr(found, "__wrapped__", found)
    return np.column_stack(list(found.values())) if isinstance(found, dict) else np.asarray(found)


def _natural_knots(x: Floats, df: int = 1, knots: Any = None) -> Floats:
    """The inner knots of R's ns(), with which `cr` spans the same curves."""
    return np.quantile(x, np.arange(1, df) / df) if knots is None else np.atleast_1d(knots)


def _factor(column: Any, contrast: Any = None, *, ref: Any = None, reference: Any = None) -> Labels:
    if isinstance(column, Labels):
        column = column.column
    if not isinstance(contrast, Contrast):
        given = [level for level in (contrast, ref, reference) if level is not None]
        contrast = Contrast(*given[:1])
    return Labels(pd.Series(column), contrast)


def _treatment(reference: Any = None, *, base: Any = None) -> Contrast:
    return Contrast(base if reference is None else reference)


_OTHERS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("I", "offset", "Q"), lambda value: value),
    **dict.fromkeys(("C", "factor", "relevel"), _factor),
    **dict.fromkeys(_TREATMENT, _treatment),
    **dict.fromkeys(_SUM, lambda: Contrast(sums_to_zero=True)),
    "c": lambda *values: list(values),
}


def _tree(text: str) -> ast.expr:
    """A name in backticks becomes a call of Q."""
    plain = QUOTED.sub(lambda m: f"Q({m[0][1:-1]!r})" if m[0][0] == "`" else m[0], text)
    return ast.parse(plain.strip(), mode="eval").body


def _dotted(node: ast.expr) -> str | None:
    """np.log or Sepal.Length, as text. No attribute is ever looked up."""
    if isinstance(node, ast.Attribute) and (start := _dotted(node.value)):
        return f"{start}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def names_in(part: Part) -> set[str]:
    """The names in it that may be those of columns."""
    if part.is_name:
        return {part.text}
    names: set[str] = set()
    pending: list[ast.AST] = [_tree(part.text)]
    while pending:
        match node := pending.pop():
            case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str() as name)]):
                names.add(name)
            case ast.Call():
                pending += [*node.args, *node.keywords]
            case ast.Name() | ast.Attribute() if dotted := _dotted(node):
                names.add(dotted)
            case _:
                pending += ast.iter_child_nodes(node)
    return names
