"""The search for explanations that moves of one column at a time would not reach."""
