"""The settings of IPPO and MAPPO."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from servicezoo_core.checks import choice, number, whole

MEMORIES = ("none", "gru", "services")
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclasses.dataclass(frozen=True)
class Settings:
    """The keywords of `IPPO` and `MAPPO`. Those left at None are chosen for the env.

    Attributes:
        learning_rate: Adam's. A table of logits takes steps ten times as long.
        anneal: Whether the learning rate and the entropy bonus fall linearly to 0 over each call of `train`.
        weight_decay: AdamW's, on the actor. It keeps every action within reach when the problem changes.
        gamma: The discount.
        gae_lambda: That of generalized advantage estimation.
        clip: How far a minibatch may move an action's probability, as a ratio.
        entropy: The weight of the entropy bonus, beside advantages of variance 1. By default 0.2 in an
            index view, 0.05 in the candidates view, and otherwise 0.02.
        max_grad_norm: The limit on the actor's gradient.
        epochs: The passes over each rollout. The envs are so cheap that fresh steps beat a second pass.
        horizon: The steps of each env in a rollout, and so the reach of a GRU's gradient. By default a whole
            episode, where all have one length and a rollout holds four; otherwise 8, or 32 with a GRU.
        num_envs: The size of the batch. By default, enough for a rollout of 8 minibatches; fewer if that
            would leave an env under 400 steps of the budget, but at least 4.
        minibatch: The agent steps in a minibatch. By default 64 to 1,024: fewer where there are more actions
            or agents. A small rollout is still split in four.
        hidden: The width of the networks that run once for each agent.
        scorer_hidden: The width of the network that runs once for each candidate.
        memory: "none"; "gru"; or "services", which shows beside each candidate how the agent's calls to it
            turned out. That is the default where the candidates view reports on the last call.
        identify: Whether agents see their index. By default they do where they must act differently.
        own_reward: Whether to learn from `info["own_reward"]` in place of the env's reward. By default only
            in the composition game, made without `reward=` and without congestion.
        greedy: Whether `policy` takes the most likely action. By default a lone agent does, and a team
            samples, since agents that see the same can split up only by chance.
        threads: Torch's, during `train`. More only slow networks this small.

    Examples:
        >>> from agents.deep import Settings
        >>> Settings(gamma=0.99).learning_rate
        0.01
    """

    learning_rate: float = 1e-2
    anneal: bool = True
    weight_decay: float = 0.0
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
        for name in ("learning_rate", "weight_decay", "clip", "max_grad_norm"):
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


def showing_settings(function: Function) -> Function:
    """Let `help` and `inspect.signature` list the fields of `Settings` in the place of `**settings`."""
    *own, _ = inspect.signature(function).parameters.values()
    fields = [one.replace(kind=one.KEYWORD_ONLY) for one in inspect.signature(Settings).parameters.values()]
    function.__signature__ = inspect.Signature([*own, *fields], return_annotation=None)  # type: ignore[attr-defined]
    return function
