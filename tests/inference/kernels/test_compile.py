import os
import shutil
import subprocess
import sys
from pathlib import Path

import bayesieve

SCRIPT = """
import numpy as np
import bayesieve.inference.sampling.sample
from bayesieve.inference.kernels import linalg
print(linalg.dot(np.ones(3), np.ones(3)))
"""


def test_kernels_run_where_no_folder_can_keep_them(tmp_path):
    """Files stand where the folders would be, since permission bits would not bind root."""
    package = tmp_path / "bayesieve"
    skipped = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(bayesieve.__file__).parent, package, ignore=skipped)
    folders = [path.parent for path in (package / "inference/kernels").rglob("__init__.py")]
    for blocked in (*(folder / "__pycache__" for folder in folders), tmp_path / "home"):
        blocked.touch()
    kept = {key: value for key, value in os.environ.items() if not key.startswith(("NUMBA", "XDG"))}
    environment = kept | {"HOME": str(tmp_path / "home"), "PYTHONPATH": str(tmp_path)}
    command = [sys.executable, "-c", SCRIPT]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.stdout == "3.0\n", done.stderr
    assert done.stderr.count("NUMBA_CACHE_DIR") == 1
