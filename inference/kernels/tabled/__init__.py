"""Moves that read the columns' inner products from tables, so that their cost is free of n."""
