"""State graphs: the composition paper's game, and its scenarios."""
