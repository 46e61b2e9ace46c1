"""The sampler as a step method of PyMC."""
