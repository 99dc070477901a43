"""Prioritized sweeping, with its model and its planner."""
