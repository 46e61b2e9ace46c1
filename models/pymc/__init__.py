"""The models written in PyMC. Only the files here import it."""
