"""The benchmark suite: `protocol` fixes the tasks, `run` scores an agent, and `reference` the baselines."""
