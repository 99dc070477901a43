"""The market paper's clients: Q-learners trained side by side."""

import dataclasses

from agents.algorithms.q_learning import QLearning
from agents.tabular.settings import Rate, TemporalDifference


@dataclasses.dataclass(frozen=True, kw_only=True)
class MarketSettings(TemporalDifference):
    """The market paper's constants, with a table for each client, which learns from the env's reward."""

    alpha: Rate = 0.1
    gamma: float = 0.4
    epsilon: Rate = 0.4
    share_table: bool | None = False
    own_reward: bool | None = False


class JointQLearning(QLearning):
    """`QLearning` with one table for each client, the env's own reward, and the market paper's constants.

    It takes the arguments and settings of `QLearning`.

    Examples:
        >>> import agents, ipa_envs
        >>> env = ipa_envs.parallel_env()
        >>> clients = agents.JointQLearning(env, seed=0)
        >>> agents.train(clients, env, episodes=100, seed=0).compiled
        True
    """

    name = "joint-q-learning"
    Settings = MarketSettings
