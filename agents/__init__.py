"""Tabular learners for any PettingZoo or Gymnasium env with discrete actions, with `train` and `evaluate`."""

from collections.abc import Callable
from typing import Any

from agents.adapters.conventions import playable
from agents.algorithms.joint_q_learning import JointQLearning
from agents.algorithms.multi_q import MultiQ
from agents.algorithms.multi_sarsa.learner import MultiSarsa
from agents.algorithms.prioritized_sweeping.learner import PrioritizedSweeping
from agents.algorithms.q_learning import QLearning
from agents.algorithms.random_agent import RandomAgent
from agents.algorithms.sarsa import Sarsa
from agents.primitives.schedules import Schedule
from agents.tabular.learner import TabularLearner, load_any
from agents.training.convergence import convergence_episode
from agents.training.evaluation import Returns, evaluate
from agents.training.history import Evaluation, History
from agents.training.interface import Learner
from agents.training.run import train
from agents.training.team import Team
from servicezoo_core import __version__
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
    "Returns",
    "Sarsa",
    "Schedule",
    "TabularLearner",
    "Team",
    "__version__",
    "convergence_episode",
    "evaluate",
    "load",
    "playable",
    "train",
]

LEARNERS: dict[str, type[TabularLearner]] = {
    learner.name: learner
    for learner in (MultiSarsa, MultiQ, Sarsa, QLearning, JointQLearning, PrioritizedSweeping, RandomAgent)
}
"""The tabular learners' classes, by the names that sweeps and the command line use."""


def load(
    path: FilePath, env: Any, *, encoder: Callable[[Any], Any] | None = None, transfer: bool = False
) -> TabularLearner:
    """Read any of our learners from a checkpoint.

    Args:
        path: What `learner.save` wrote.
        env: The env that it was trained on, or a new copy of it. One of ours that was never reset takes up
            the run's clock.
        encoder: The learner's encoder, if it had one. Functions are not saved.
        transfer: Whether to allow another problem with the same agents and spaces.

    Returns:
        The learner, ready to go on with its run.

    Examples:
        >>> import pathlib, tempfile, gymnasium, agents
        >>> env = gymnasium.make("FrozenLake-v1")
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     agents.Sarsa(env, seed=0, alpha=0.1).save(pathlib.Path(folder, "sarsa.npz"))
        ...     agents.load(pathlib.Path(folder, "sarsa.npz"), env).settings["alpha"]
        0.1
    """
    return load_any(LEARNERS, path, env, encoder, transfer)
