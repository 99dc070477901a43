"""Multi-Q: the off-policy twin of Multi-Sarsa."""

from agents.algorithms.multi_sarsa.learner import MultiSarsa


class MultiQ(MultiSarsa):
    """Bootstraps from each agent's best response to its beliefs, not from the joint action played next."""

    name = "multi-q"
    off_policy = True
