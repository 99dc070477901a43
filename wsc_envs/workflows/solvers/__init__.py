"""The MILP, and the heuristics that it is compared with."""
