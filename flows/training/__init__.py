"""What the training flow's tasks do: DVC's stages, each graph's role, and the gate."""
