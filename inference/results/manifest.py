"""A model's arguments and a result's values as JSON, with the numeric arrays set aside.

Classes are named in it, and looked up in the tables here: it cannot make anything else run.
"""

from collections.abc import Callable, Iterable
from dataclasses import fields
from numbers import Integral, Real
from typing import Any, get_args

import networkx as nx
import numpy as np
import pandas as pd

from bayesieve.inference.results.records import RECORDS
from bayesieve.models.checks import Array, InputError
from bayesieve.models.effects import RandomEffect
from bayesieve.models.families import FAMILIES
from bayesieve.models.formulas.syntax import Formula
from bayesieve.models.inputs.data import interleaved, is_categorical
from bayesieve.models.inputs.scaling import Scales
from bayesieve.models.knowledge import MRF, PathwayCount, PathwayDistance
from bayesieve.models.priors import Prior

_SCORES = (PathwayCount, PathwayDistance, MRF)
_PARTS = {
    part.__name__: part for part in (*get_args(Prior), *_SCORES, RandomEffect, Scales, Formula)
}
_LABELS = ("positive", "pathways", "studies", "terms")
"""The arguments that hold labels outside a table."""


def encode(item: Any, arrays: list[Array]) -> Any:
    """`item` as a JSON value: itself, or [kind, *parts]. Numeric arrays go to `arrays`."""
    if isinstance(item, np.bool_):
        return bool(item)
    if item is None or isinstance(item, bool | str):
        return item
    if type(item) in map(type, FAMILIES.values()):
        return item.name
    if isinstance(item, Real):
        return int(item) if isinstance(item, Integral) else float(item)
    if isinstance(item, np.ndarray) and item.dtype.kind in "biuf" and item.size > 1:
        arrays.append(item)
        return ["stored", f"array_{len(arrays) - 1}"]
    kind, *parts = _take_apart(item)
    return [kind, *(encode(part, arrays) for part in parts)]


def with_plain_labels(arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments, with the labels among them in types that `encode` takes."""
    return {name: _label(value) if name in _LABELS else value for name, value in arguments.items()}


def _label(item: Any) -> Any:
    """A label of a type that JSON lacks becomes its text, by which the models know it too."""
    if type(item) in (tuple, list):
        return type(item)(map(_label, item))
    if type(item) is dict:
        return dict(zip(_distinct(item), map(_label, item.values()), strict=True))
    if isinstance(item, np.number | np.bool_) and not isinstance(item, np.timedelta64):
        return item
    if item is None or item is pd.NA or item is pd.NaT:
        return None
    return item if type(item) in (bool, int, float, Formula) else str(item)


def _distinct(labels: Iterable[Any]) -> list[Any]:
    """Labels that name one thing each, and still must once they are read back."""
    labels = list(labels)
    plain = [_label(label) for label in labels]
    if len(set(plain)) < len(set(labels)):
        raise InputError("Some labels differ only in type, and cannot be saved. Make them text.")
    return plain


def _type_name(index: pd.Index) -> str:
    """The type of the labels, if they can be read back into it from their text."""
    kind = index.dtype
    if isinstance(kind, pd.DatetimeTZDtype):
        return str(kind) if "(" not in str(kind) else "object"  # a zone without a name
    times = isinstance(kind, np.dtype) and kind.kind in "Mm"
    return str(kind) if times or kind.kind in "biuf" or kind == "string" else "object"


def _take_apart(item: Any) -> tuple[Any, ...]:
    """The kind of `item` and its parts, which `_BUILDERS` put together again."""
    match item:
        case tuple():
            return "tuple", *item
        case list() | range():
            return "list", *item
        case dict():
            return "dict", list(item), list(item.values())
        case np.ndarray():
            return "array", item.ravel().tolist(), item.dtype.str, item.shape
        case pd.RangeIndex():
            return "range", item.start, item.stop, item.step, _label(item.name)
        case pd.MultiIndex():
            return "levels", _label(item.tolist()), _label(list(item.names))
        case pd.Index() if is_categorical(item.dtype):
            values: Any = pd.Categorical(item)
            return "categories", values.codes, values.categories, values.ordered, _label(item.name)
        case pd.Index():
            return "index", _label(item.tolist()), _type_name(item), _label(item.name)
        case pd.Series():
            return "series", pd.Index(item, dtype=item.dtype), item.index, _label(item.name)
        case pd.DataFrame() if (item.dtypes == np.dtype(float)).all():
            return "matrix", item.to_numpy(), item.index, item.columns
        case pd.DataFrame() if (is_float := (item.dtypes == np.dtype(float)).to_numpy()).any():
            return "mixed", item.loc[:, is_float], item.loc[:, ~is_float], is_float, item.columns
        case pd.DataFrame():
            columns = [pd.Index(column, dtype=column.dtype) for _, column in item.items()]
            return "frame", columns, item.index, item.columns
        case nx.Graph():
            position = {node: number for number, node in enumerate(item)}
            edges = np.array([[position[a], position[b]] for a, b in item.edges])
            return "graph", _distinct(item), edges
    if type(item) in RECORDS.values():
        return "record", type(item).__name__, {f.name: getattr(item, f.name) for f in fields(item)}
    if type(item) in _PARTS.values():
        arguments = {field.name: getattr(item, field.name) for field in fields(item)}
        return "part", type(item).__name__, with_plain_labels(arguments)
    raise InputError(
        f"The result holds a {type(item).__name__}, which could not be read back, so nothing was "
        "written. Build the model from bayesieve's own classes and plain values."
    )


def _graph(nodes: list[Any], edges: Array) -> Any:
    graph: nx.Graph[Any] = nx.Graph()
    graph.add_nodes_from(nodes)
    graph.add_edges_from((nodes[a], nodes[b]) for a, b in edges)
    return graph


_BUILDERS: dict[str, Any] = {
    "tuple": lambda *items: items,
    "list": lambda *items: list(items),
    "dict": lambda keys, values: dict(zip(keys, values, strict=True)),
    "array": lambda values, dtype, shape: np.array(values, dtype).reshape(shape),
    "range": lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    "levels": lambda tuples, names: pd.MultiIndex.from_tuples(tuples, names=names),
    "categories": lambda codes, categories, ordered, name: pd.CategoricalIndex(
        pd.Categorical.from_codes(codes, categories, ordered), name=name
    ),
    "index": lambda values, dtype, name: pd.Index(values, dtype, name=name, tupleize_cols=False),
    "series": lambda values, index, name: pd.Series(values, index, name=name),
    "matrix": lambda values, index, columns: pd.DataFrame(values, index, columns, copy=False),
    "frame": lambda values, index, columns: pd.DataFrame(dict(enumerate(values)), index).set_axis(
        columns, axis=1
    ),
    "mixed": interleaved,
    "graph": _graph,
    "record": lambda name, values: RECORDS[name](**values),
    "part": lambda name, arguments: _PARTS[name](**arguments),
}


def decode(item: Any, stored: Callable[[str], Array]) -> Any:
    """What `encode` was given. `stored` gives the array of a name."""
    if not isinstance(item, list):
        return item
    kind, *parts = item
    if kind == "stored":
        return stored(parts[0])
    return _BUILDERS[kind](*(decode(part, stored) for part in parts))
