"""Bayesian variable selection for PyMC, with inclusion probabilities you can check."""

import lazy_loader

# The public names are those of __init__.pyi. Each is loaded on first use, so that a job imports
# PyMC, numba or matplotlib only if it needs them.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
