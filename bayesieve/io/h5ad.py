"""One matrix of an AnnData file, or its table of cells."""

from pathlib import Path
from typing import Any, cast

import pandas as pd

from bayesieve.io import files
from bayesieve.models.checks import InputError, listing
from bayesieve.models.inputs.data import check_cells


def read_h5ad(path: Path, layer: str | None, index: str | bool | None) -> pd.DataFrame:
    """`X`, a layer, "raw" or "obs", with one row per cell. The file's other parts stay on disk."""
    import h5py

    try:
        from anndata.io import read_elem
    except ImportError:
        raise InputError(f"Reading {path} needs anndata: pip install 'bayesieve[h5ad]'.") from None

    with files.opened(path) as file, h5py.File(file) as store:
        if not isinstance(store.get("obs"), h5py.Group):
            raise InputError(f"{path} is not an AnnData file, or is older than anndata 0.7.")
        cells: Any = read_elem(store["obs"])
        if isinstance(index, str) and index != cells.index.name:
            if index not in cells.columns:
                raise InputError(f"{path} has no column {index!r} in obs: {listing(cells)}.")
            cells.index = pd.Index(cells.pop(index).astype(str))
        if layer == "obs":
            return pd.DataFrame(cells)
        matrix, genes = _part(path, store, layer or "X")
        names = cast(pd.DataFrame, read_elem(genes)).index
        check_cells(str(path), len(cells), len(names))
        values: Any = read_elem(matrix)
    dense = values.toarray() if hasattr(values, "toarray") else values
    return pd.DataFrame(dense, cells.index, names, dtype=float, copy=False)


def _part(path: Path, store: Any, layer: str) -> tuple[Any, Any]:
    """A matrix, and the table of its genes."""
    places = {name: (f"layers/{name}", "var") for name in store.get("layers", ())}
    places |= {"X": ("X", "var"), "raw": ("raw/X", "raw/var")}
    held = [name for name, (matrix, _) in places.items() if matrix in store]
    if layer not in held:
        raise InputError(
            f"{path} has no matrix {layer!r}. Name one of {listing(held)} with layer=."
        )
    matrix, genes = places[layer]
    return store[matrix], store[genes]
