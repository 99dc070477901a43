"""The market paper's clients: Q-learners trained side by side."""

from typing import Any, ClassVar

from agents.algorithms.q_learning import QLearning


class JointQLearning(QLearning):
    """`QLearning` with one table for each client, the env's own reward, and the market paper's constants."""

    name = "joint-q-learning"
    defaults: ClassVar[dict[str, Any]] = {
        **QLearning.defaults,
        "alpha": 0.1,
        "gamma": 0.4,
        "epsilon": 0.4,
        "share_table": False,
        "own_reward": False,
    }
