"""JSON Lines: one object a line, whose keys are the columns."""
