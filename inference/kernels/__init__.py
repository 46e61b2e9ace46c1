"""The sampler's compiled moves."""
