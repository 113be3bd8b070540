"""What the scoring flows' tasks do, from a file in data/drops to its published result."""
