"""From a graph's fields and structure to the numbers that views and parts read."""
