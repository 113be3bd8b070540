"""What every format shares on the way from rows to `Graphs`."""
