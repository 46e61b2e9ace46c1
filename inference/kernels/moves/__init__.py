"""The moves of the sampler, one kind to a file. Each leaves the posterior as it is."""
