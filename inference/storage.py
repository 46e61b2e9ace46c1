"""A result as one netCDF file: ArviZ's groups, and one more from which the result is rebuilt.

That group, `bayesieve`, holds numeric arrays and a JSON `manifest` that refers to them. Classes
are named in it, and looked up in the tables here: a file cannot make `load` run anything else.
"""

import json
import warnings
from dataclasses import fields
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
import xarray as xr

from bayesieve.inference.checkpoint import PathLike, atomically
from bayesieve.inference.posterior import Posterior
from bayesieve.models.base import Candidates
from bayesieve.models.checks import Array, BayesieveWarning, InputError, warn
from bayesieve.models.data import check_cells
from bayesieve.models.effects import RandomEffect
from bayesieve.models.knowledge import MRF, PathwayCount, PathwayDistance
from bayesieve.models.linear import Linear
from bayesieve.models.priors import Bernoulli, BetaBinomial, FixedSize, Uniform
from bayesieve.models.probit import ProbitMixed

FORMAT = 1

_GROUP = "bayesieve"
_PACKED: dict[str, Any] = {"zlib": True, "complevel": 1, "fletcher32": True, "_FillValue": None}
_RESULTS = {
    "ExactPosterior": "bayesieve.inference.enumeration.result",
    "SampledPosterior": "bayesieve.inference.sampling.result",
}
_MODELS = {model.__name__: model for model in (Candidates, Linear, ProbitMixed)}
_PRIORS = (FixedSize, Uniform, Bernoulli, BetaBinomial)
_PARTS = {
    part.__name__: part for part in (*_PRIORS, PathwayCount, PathwayDistance, MRF, RandomEffect)
}


def save(post: Posterior, path: PathLike) -> None:
    """Write `post` to `path`, which is replaced only once the new file is whole."""
    if type(post.model) not in _MODELS.values():
        raise InputError(f"A result of the class {type(post.model).__name__} cannot be saved.")
    arrays: list[Array] = []
    manifest = {
        "result": type(post).__name__,
        "model": type(post.model).__name__,
        "arguments": _encode(post.model.arguments(), arrays),
        "arrays": _encode(post.arrays, arrays),
        "info": _encode(post.info, arrays),
        "warnings": post.warnings,
    }
    named = {f"array_{number}": array for number, array in enumerate(arrays)}
    named["manifest"] = np.frombuffer(json.dumps(manifest).encode(), np.uint8)
    with atomically(path) as scratch:
        tree = post.idata.copy()
        tree[_GROUP] = xr.Dataset(
            {key: ([f"{key}_{axis}" for axis in range(a.ndim)], a) for key, a in named.items()},
            attrs={"format": FORMAT, "version": version("bayesieve")},
        )
        encoding = {node.path: dict.fromkeys(node.data_vars, _PACKED) for node in tree.subtree}
        if "log_likelihood" in tree:  # most of the file; `load` computes it afresh
            encoding["/log_likelihood"] = {"y": _PACKED | {"dtype": "float32"}}
        tree.to_netcdf(scratch, engine="h5netcdf", encoding=encoding)


def load(path: PathLike) -> Posterior:
    """Read a result that `save` wrote. Its warnings are issued again.

    Examples
    --------
    >>> cells, _, _ = bs.datasets.sachs()
    >>> bs.exact(bs.Linear(cells.drop(columns="AKT"), cells["AKT"])).save("akt.nc")
    >>> bs.load("akt.nc").pip.idxmax()
    'ERK'
    """
    if not Path(path).is_file():
        raise InputError(f"Cannot read {path}: there is no such file.")
    try:
        with xr.open_dataset(Path(path), engine="h5netcdf", group=_GROUP) as stored:
            if stored.attrs["format"] != FORMAT:
                raise InputError(
                    f"{path} has format {stored.attrs['format']}, from bayesieve "
                    f"{stored.attrs['version']}; this release reads format {FORMAT}. Upgrade it."
                )
            for array in stored.values():
                check_cells(str(path), len(array), array.size // len(array))
            manifest = json.loads(stored["manifest"].to_numpy().tobytes())
            parts = {key: _decode(manifest[key], stored) for key in ("arguments", "arrays", "info")}
        result = getattr(import_module(_RESULTS[manifest["result"]]), manifest["result"])
        with warnings.catch_warnings(action="ignore", category=BayesieveWarning):
            model = _MODELS[manifest["model"]](**parts["arguments"])
    except InputError:
        raise
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"{path} is not a result saved by bayesieve, or is damaged: {error}"
        ) from None
    post: Posterior = result(model, parts["arrays"], parts["info"], tuple(manifest["warnings"]))
    warn(post.warnings)
    return post


def _encode(item: Any, arrays: list[Array]) -> Any:
    """`item` as a JSON value: itself, or [kind, *parts]. Numeric arrays go to `arrays`."""
    if isinstance(item, np.number | np.bool_ | np.str_):
        item = item.item()
    if item is None or isinstance(item, bool | int | float | str):
        return item
    if isinstance(item, np.ndarray) and item.dtype.kind in "biuf" and item.size > 1:
        arrays.append(item)
        return ["stored", f"array_{len(arrays) - 1}"]
    if (taken_apart := _take_apart(item)) is None:
        return str(item)  # a label such as a date or an interval; models compare levels as text
    return [taken_apart[0], *(_encode(part, arrays) for part in taken_apart[1:])]


def _take_apart(item: Any) -> tuple[Any, ...] | None:
    """The kind of `item` and its parts, which `_BUILDERS` put together again."""
    match item:
        case tuple():
            return "tuple", *item
        case list():
            return "list", *item
        case dict():
            return "dict", list(item), list(item.values())
        case np.ndarray():
            return "array", item.ravel().tolist(), item.dtype.str, item.shape
        case pd.RangeIndex():
            return "range", item.start, item.stop, item.step, item.name
        case pd.MultiIndex():
            return "levels", item.tolist(), list(item.names)
        case pd.CategoricalIndex():
            values: Any = item.array
            return "categories", values.codes, values.categories, values.ordered, item.name
        case pd.Index():
            plain = item.dtype.kind in "biufMm" or isinstance(item.dtype, pd.StringDtype)
            return "index", item.tolist(), str(item.dtype) if plain else "object", item.name
        case pd.Series():
            return "series", pd.Index(item, dtype=item.dtype), item.index, item.name
        case pd.DataFrame() if (item.dtypes == np.dtype(float)).all():
            return "matrix", item.to_numpy(), item.index, item.columns
        case pd.DataFrame():
            columns = [pd.Index(column, dtype=column.dtype) for _, column in item.items()]
            return "frame", columns, item.index, item.columns
        case nx.Graph():
            position = {node: number for number, node in enumerate(item)}
            return (
                "graph",
                list(item),
                np.array([[position[a], position[b]] for a, b in item.edges]),
            )
    if type(item) in _PARTS.values():
        return "part", type(item).__name__, {f.name: getattr(item, f.name) for f in fields(item)}
    return None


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
    "matrix": pd.DataFrame,
    "frame": lambda values, index, columns: pd.DataFrame(dict(enumerate(values)), index).set_axis(
        columns, axis=1
    ),
    "graph": _graph,
    "part": lambda name, arguments: _PARTS[name](**arguments),
}


def _decode(item: Any, stored: xr.Dataset) -> Any:
    if not isinstance(item, list):
        return item
    kind, *parts = item
    if kind == "stored":
        return stored[parts[0]].to_numpy()
    return _BUILDERS[kind](*(_decode(part, stored) for part in parts))
