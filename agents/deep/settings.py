"""The settings of IPPO and MAPPO."""

import dataclasses

from servicezoo_core.checks import choice, number, whole

MEMORIES = ("none", "gru", "services")


@dataclasses.dataclass(frozen=True)
class Settings:
    """The keywords of `IPPO` and `MAPPO`. Those left at None are chosen for the env."""

    learning_rate: float = 1e-2
    anneal: bool = True
    gamma: float = 0.9
    gae_lambda: float = 0.5
    clip: float = 0.2
    entropy: float | None = None
    max_grad_norm: float = 0.5
    epochs: int = 1
    horizon: int | None = None
    num_envs: int | None = None
    minibatch: int | None = None
    hidden: int = 32
    scorer_hidden: int = 16
    memory: str | None = None
    identify: bool | None = None
    own_reward: bool | None = None
    greedy: bool | None = None
    threads: int = 1

    def __post_init__(self) -> None:
        for name in ("gamma", "gae_lambda"):
            number(name, getattr(self, name), 0, 1)
        for name in ("learning_rate", "clip", "max_grad_norm"):
            number(name, getattr(self, name), 0)
        if self.entropy is not None:
            number("entropy", self.entropy, 0)
        for name in ("epochs", "hidden", "scorer_hidden", "threads"):
            whole(name, getattr(self, name), 1, 4096)
        for name in ("num_envs", "horizon", "minibatch"):
            if getattr(self, name) is not None:
                whole(name, getattr(self, name), 1)
        for name in ("anneal", "own_reward", "identify", "greedy"):
            if not isinstance(getattr(self, name), bool | None):
                raise ValueError(f"{name} must be True or False, not {getattr(self, name)!r}")
        if self.memory is not None:
            choice("memory", self.memory, MEMORIES)
