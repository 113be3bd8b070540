"""Files and in-memory graphs become `Graphs`."""
