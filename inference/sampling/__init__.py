"""Markov chain Monte Carlo: chains, the PyMC step method, run control and the result."""
