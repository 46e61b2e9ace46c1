"""What is assumed: checked data, priors over subsets, knowledge scores and the models."""
