"""A result as one netCDF file: ArviZ's groups, and one more from which the result is rebuilt.

That group, `bayesieve`, holds numeric arrays and a JSON `manifest` that refers to them. Classes
are named in it, and looked up in tables: a file cannot make `load` run anything else.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from bayesieve.inference.results.guarded_file import write_guarded
from bayesieve.inference.results.manifest import decode, encode, with_plain_labels
from bayesieve.inference.results.records import RECORDS
from bayesieve.inference.running.checkpoint import PathLike, atomically
from bayesieve.models.checks import Array, InputError
from bayesieve.models.inputs.data import as_frame, check_cells
from bayesieve.models.model import Candidates

FORMAT = 2

UNREADABLE = (OSError, KeyError, ValueError, TypeError, RuntimeError)
"""What a damaged or foreign file may raise."""

_GROUP = "bayesieve"
_PACKED: dict[str, Any] = {
    "zlib": True,
    "complevel": 1,
    "shuffle": True,
    "fletcher32": True,
    "_FillValue": None,
}


@dataclass(frozen=True)
class Saved:
    """A result, taken apart."""

    result: str  # the name of its class
    fields: dict[str, Any]  # but for the model
    model: str
    arguments: dict[str, Any]


def save(post: Any, model: Candidates, tree: xr.DataTree, path: PathLike) -> None:
    """Add a result to ArviZ's `tree`, and replace `path` by it once the new file is whole."""
    named = _contents(post, model)
    tree[_GROUP] = xr.Dataset(
        {key: ([f"{key}_{axis}" for axis in range(a.ndim)], a) for key, a in named.items()},
        attrs={"format": FORMAT, "version": version("bayesieve")},
    )
    for node in tree.subtree:
        for name, labels in list(node.coords.items()):
            if labels.dtype == object:  # netCDF has no type for these
                node.coords[name] = labels.dims, [str(label) for label in labels.to_numpy()]
    encoding = {node.path: dict.fromkeys(node.data_vars, _PACKED) for node in tree.subtree}
    if "log_likelihood" in tree:  # most of the file; `load` computes it afresh
        encoding["/log_likelihood"] = {"y": _PACKED | {"dtype": "float32"}}
    with atomically(path) as scratch:
        write_guarded(scratch, partial(tree.to_netcdf, engine="h5netcdf", encoding=encoding))


def _contents(post: Any, model: Candidates) -> dict[str, Array]:
    """The arrays of our group, once it is certain that they can be read back."""
    if type(post) not in RECORDS.values() or not type(model).__module__.startswith("bayesieve."):
        raise InputError(f"A result of the class {type(model).__name__} cannot be saved.")
    own = {field.name: getattr(post, field.name) for field in fields(post) if field.name != "model"}
    arguments = with_plain_labels(model.arguments())
    saved = Saved(type(post).__name__, own, type(model).__name__, arguments)
    arrays: list[Array] = []
    manifest = {name: encode(value, arrays) for name, value in vars(saved).items()}
    named = {f"array_{number}": array for number, array in enumerate(arrays)}
    named["manifest"] = np.frombuffer(json.dumps(manifest).encode(), np.uint8)
    try:
        as_frame("X", _decoded(named.__getitem__)["arguments"]["X"])
    except UNREADABLE as error:
        raise InputError(
            f"This result could not be read back, so nothing was written: {error}"
        ) from None
    return named


def _decoded(stored: Callable[[str], Array]) -> dict[str, Any]:
    manifest = json.loads(stored("manifest").tobytes())
    # Format 1 wrote its warnings as a bare list, which is not an encoded value.
    return {
        key: item if key == "warnings" else decode(item, stored) for key, item in manifest.items()
    }


def read(path: PathLike) -> tuple[int, dict[str, Any]]:
    """A file's format, and its decoded manifest."""
    # Given a path, xarray would share the handle of whoever holds an earlier file of that name.
    with (
        Path(path).open("rb") as file,
        xr.open_dataset(file, engine="h5netcdf", group=_GROUP) as stored,
    ):
        if (found := stored.attrs["format"]) not in range(1, FORMAT + 1):
            raise InputError(
                f"{path} has format {found}, from bayesieve {stored.attrs['version']}; this "
                f"release reads formats up to {FORMAT}. Upgrade it."
            )
        for array in stored.values():
            check_cells(str(path), len(array), array.size // len(array))
        return int(found), _decoded(lambda name: stored[name].to_numpy())
