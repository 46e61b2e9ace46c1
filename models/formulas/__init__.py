"""Formulas: their syntax, their functions, and the columns that they make."""
