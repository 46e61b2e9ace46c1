"""A result as one netCDF file: ArviZ's groups, and one more from which the result is rebuilt.

That group, `bayesieve`, holds numeric arrays and a JSON `manifest` that refers to them. Classes
are named in it, and looked up in tables: a file cannot make `load` run anything else.
"""

import json
import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from bayesieve.inference import migration
from bayesieve.inference.checkpoint import PathLike, atomically
from bayesieve.inference.manifest import decode, encode, with_plain_labels
from bayesieve.inference.posterior import Posterior
from bayesieve.inference.spill import write_guarded
from bayesieve.models.base import Candidates
from bayesieve.models.checks import Array, BayesieveWarning, InputError, warn
from bayesieve.models.data import as_frame, check_cells
from bayesieve.models.linear import Linear
from bayesieve.models.probit import ProbitMixed

FORMAT = 2

_GROUP = "bayesieve"
_PACKED: dict[str, Any] = {"zlib": True, "complevel": 1, "fletcher32": True, "_FillValue": None}
_RESULTS = {
    "ExactPosterior": "bayesieve.inference.enumeration.result",
    "SampledPosterior": "bayesieve.inference.sampling.result",
}
_MODELS = {model.__name__: model for model in (Candidates, Linear, ProbitMixed)}
_ENCODED = ("arguments", "arrays", "info")
_UNREADABLE = (OSError, KeyError, ValueError, TypeError, RuntimeError)


def save(post: Posterior, path: PathLike) -> None:
    """Write `post` to `path`, which is replaced only once the new file is whole."""
    named = _contents(post)
    tree = post.idata.copy()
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


def _contents(post: Posterior) -> dict[str, Array]:
    """The arrays of our group, once it is certain that they can be read back."""
    if type(post.model) not in _MODELS.values():
        raise InputError(f"A result of the class {type(post.model).__name__} cannot be saved.")
    arrays: list[Array] = []
    manifest = {
        "result": type(post).__name__,
        "model": type(post.model).__name__,
        "arguments": encode(with_plain_labels(post.model.arguments()), arrays),
        "arrays": encode(post.arrays, arrays),
        "info": encode(post.info, arrays),
        "warnings": post.warnings,
    }
    named = {f"array_{number}": array for number, array in enumerate(arrays)}
    named["manifest"] = np.frombuffer(json.dumps(manifest).encode(), np.uint8)
    try:
        _result_class(manifest)
        as_frame("X", _read(named.__getitem__)["arguments"]["X"])
    except _UNREADABLE as error:
        raise InputError(
            f"This result could not be read back, so nothing was written: {error}"
        ) from None
    return named


def _read(stored: Callable[[str], Array]) -> dict[str, Any]:
    manifest: dict[str, Any] = json.loads(stored("manifest").tobytes())
    return manifest | {key: decode(manifest[key], stored) for key in _ENCODED}


def _result_class(manifest: dict[str, Any]) -> Any:
    return getattr(import_module(_RESULTS[manifest["result"]]), manifest["result"])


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
        # Given a path, xarray would share the handle of whoever holds an earlier file of that name.
        with (
            Path(path).open("rb") as file,
            xr.open_dataset(file, engine="h5netcdf", group=_GROUP) as stored,
        ):
            if (found := stored.attrs["format"]) not in (1, FORMAT):
                raise InputError(
                    f"{path} has format {found}, from bayesieve {stored.attrs['version']}; this "
                    f"release reads formats up to {FORMAT}. Upgrade it."
                )
            for array in stored.values():
                check_cells(str(path), len(array), array.size // len(array))
            saved = _read(lambda name: stored[name].to_numpy())
        if found == 1:
            saved = migration.from_format_1(saved)
        result, arguments = _result_class(saved), saved["arguments"]
        if "intercept" in arguments:  # the fit is done, so it is too late to refuse
            arguments["check_centring"] = False
        with warnings.catch_warnings(action="ignore", category=BayesieveWarning):
            model = _MODELS[saved["model"]](**arguments)
    except InputError:
        raise
    except _UNREADABLE as error:
        raise InputError(
            f"{path} is not a result saved by bayesieve, or is damaged: {error}"
        ) from None
    said = tuple(saved["warnings"])
    if found == 1:
        said += migration.unsaid(model)
    post: Posterior = result(model, saved["arrays"], saved["info"], said)
    warn(post.warnings)
    return post
