"""Users' files as tables, gene sets and networks."""
