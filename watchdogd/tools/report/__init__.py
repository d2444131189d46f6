"""How a period went: the work that is undone, each incident as one story, and totals."""
