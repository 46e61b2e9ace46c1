"""BLAS on one thread: chains run side by side, and their draws depend on the sums."""

from contextlib import AbstractContextManager
from typing import cast

import scipy.linalg  # noqa: F401 (it brings a BLAS of its own, which the controller must see)
from threadpoolctl import ThreadpoolController

_LIBRARIES = ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[object]:
    """For a `with` block."""
    return cast(AbstractContextManager[object], _LIBRARIES.limit(limits=1, user_api="blas"))
