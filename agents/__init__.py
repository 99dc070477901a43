"""Tabular learners for any PettingZoo or Gymnasium env with discrete actions."""

from collections.abc import Callable
from typing import Any

from agents.algorithms.joint_q_learning import JointQLearning
from agents.algorithms.multi_q import MultiQ
from agents.algorithms.multi_sarsa.learner import MultiSarsa
from agents.algorithms.prioritized_sweeping.learner import PrioritizedSweeping
from agents.algorithms.q_learning import QLearning
from agents.algorithms.random_agent import RandomAgent
from agents.algorithms.sarsa import Sarsa
from agents.tabular import checkpoint
from agents.tabular.learner import Learner, TabularLearner
from agents.tabular.schedules import Schedule
from agents.training.convergence import convergence_episode
from agents.training.history import Evaluation, History
from agents.training.run import train
from servicezoo_core.io.files import FilePath

__all__ = [
    "LEARNERS",
    "Evaluation",
    "History",
    "JointQLearning",
    "Learner",
    "MultiQ",
    "MultiSarsa",
    "PrioritizedSweeping",
    "QLearning",
    "RandomAgent",
    "Sarsa",
    "Schedule",
    "TabularLearner",
    "convergence_episode",
    "load",
    "train",
]

LEARNERS: dict[str, type[TabularLearner]] = {
    learner.name: learner
    for learner in (MultiSarsa, MultiQ, Sarsa, QLearning, JointQLearning, PrioritizedSweeping, RandomAgent)
}


def load(path: FilePath, env: Any, *, encoder: Callable[[Any], Any] | None = None) -> TabularLearner:
    """Read any learner's checkpoint, for `env`. An encoder is not saved, so pass it again."""
    return checkpoint.load(path, env, encoder, LEARNERS)
