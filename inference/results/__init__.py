"""What either engine returns, and all that follows from it."""
