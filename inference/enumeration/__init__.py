"""Exact enumeration, in NumPy and SciPy alone: the independent check on the sampler."""
