"""The evidence of a batch of subsets: one file for each way to compute it."""
