"""Baragatti's second stage: a classical probit mixed model on the leading columns."""
