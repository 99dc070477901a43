"""The settings of Multi-Sarsa and Multi-Q."""

import dataclasses
from functools import partial

from agents.tabular.settings import OnPolicy, TemporalDifference, one_of, setting, switch
from servicezoo_core.checks import whole

_count = partial(whole, low=1, high=10_000)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TeamSettings(TemporalDifference):
    """Those of `TemporalDifference`, with Boltzmann exploration, and these.

    Attributes:
        form: `"joint"` is the paper's table of joint states and actions. `"factored"` has a value for each
            agent's own state and action, and a term for the others that do the same. `"auto"` is joint for
            several agents that move at once, with at most 5,000 pairs of joint state and joint action.
        fictitious_play: Whether agents hold beliefs about each other. Without them the joint form weights
            all joint actions tried equally, and the factored form has no term for the others.
        beliefs: `"sampled"` from recent plays (Eq. 10), or `"counts"` over the whole history (Eq. 9).
        memory: The recent plays that are kept for each state, m.
        samples: How many of them each choice draws, k.
        fallback: In a joint state where the team never acted, whether the greedy policy uses the joint
            states in which an agent saw the same. The paper has no such rule.
    """

    exploration: str = "boltzmann"
    form: str = setting("auto", one_of("auto", "joint", "factored"))
    fictitious_play: bool = setting(True, switch)
    beliefs: str = setting("sampled", one_of("sampled", "counts"), fictitious_play=True)
    memory: int = setting(10, _count, beliefs="sampled", fictitious_play=True)
    samples: int = setting(5, _count, beliefs="sampled", fictitious_play=True)
    fallback: bool = setting(True, switch, form="joint")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.samples > self.memory:
            raise ValueError(f"samples ({self.samples}) cannot exceed memory ({self.memory})")


@dataclasses.dataclass(frozen=True, kw_only=True)
class MultiSarsaSettings(TeamSettings, OnPolicy):
    """Those of `TeamSettings`, and Sarsa's `target`, whose expectation is over the agent's own action."""
