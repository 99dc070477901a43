"""Multi-Q: the off-policy twin of Multi-Sarsa."""

from agents.algorithms.multi_sarsa.learner import MultiSarsa
from agents.algorithms.multi_sarsa.settings import TeamSettings


class MultiQ(MultiSarsa):
    """Bootstraps from each agent's best response to its beliefs, not from the joint action played next.

    It takes the arguments and settings of `MultiSarsa`, except for `target`.

    Examples:
        >>> import pettingzoo, agents, wsc_envs
        >>> env = pettingzoo.make("parallel", "wsc/team-v0", n_states=8, n_services=5)
        >>> agents.train(agents.MultiQ(env, seed=0, alpha=1.0), env, episodes=100, seed=0).compiled
        True
    """

    name = "multi-q"
    Settings = TeamSettings
    off_policy = True
