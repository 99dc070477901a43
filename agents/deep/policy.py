"""An actor as a policy: it keeps the agents' memory and draws their actions, in training and in scoring."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from agents.deep.candidates import ServiceMemory
from agents.deep.networks import Actor, Inputs
from agents.deep.settings import Settings
from servicezoo_core.policies import BatchPolicy, Observed


class Decision(NamedTuple):
    """One step of a batch, each field [env, agent, ...]."""

    inputs: Inputs
    memory: Tensor | None  # the GRU's state before the step
    actions: Tensor
    log_probs: Tensor


class NetworkPolicy(BatchPolicy):
    """What `IPPO.policy` returns.

    Attributes:
        greedy: Whether it takes the most likely action. Otherwise it samples, as in training.
        episode: The moment of the env's clock up to which it was trained.

    Examples:
        >>> import pettingzoo, wsc_envs
        >>> from agents import deep
        >>> env = pettingzoo.make("parallel", "wsc/vacation-v0")
        >>> policy = deep.IPPO(env, seed=0).policy
        >>> policy.greedy = True
        >>> policy(*env.reset(seed=0))["agent_0"]
        0
    """

    def __init__(self, actor: Actor, settings: Settings, rng: np.random.Generator, episode: int = 0) -> None:
        self.actor, self.episode, self.action_space = actor, episode, actor.layout.actions
        self.greedy, self.identify = bool(settings.greedy), bool(settings.identify)
        self._settings, self._rng = settings, rng
        self.reset()

    def reset(self) -> None:
        self.memory: Tensor | None = None
        self._services: ServiceMemory | None = None

    def forget(self, envs: np.ndarray) -> None:
        """`reset` for some envs of the batch, given as a bool array."""
        if self.memory is not None:
            self.memory = self.memory * torch.as_tensor(~envs, device=self.memory.device)[:, None, None]
        if self._services is not None:
            self._services.forget(envs)

    def encode(self, observations: np.ndarray, masks: np.ndarray | None) -> Inputs:
        """The networks' inputs. Encoding an observation twice does no harm."""
        layout, recalled = self.actor.layout, None
        shape = observations.shape[2:]
        if not (layout.view.fits(shape) if layout.view else shape == layout.observations.shape):
            raise ValueError(
                f"the policy observes shape {layout.observations.shape}, but the env shows "
                f"{shape}. Give it the view and settings that it was trained on."
            )
        if self._settings.memory == "services" and layout.view is not None:
            self._services = self._services or ServiceMemory(layout.view, observations)
            recalled = self._services.recall(layout.view.split(observations)[1])
        return self.actor.encode(observations, masks, recalled)

    @torch.inference_mode()
    def decide(self, observations: np.ndarray, masks: np.ndarray | None) -> Decision:
        """Choose actions, and move the memory on."""
        inputs, memory = self.encode(observations, masks), self.memory
        if memory is None and self.actor.gru is not None:
            memory = torch.zeros(*observations.shape[:2], self._settings.hidden, device=self.actor.device)
        choices, self.memory = self.actor(inputs, memory)
        actions = choices.mode() if self.greedy else choices.sample(self._rng)
        if self._services is not None:
            self._services.note(actions.cpu().numpy())
        return Decision(inputs, memory, actions, choices.log_prob(actions))

    def for_env(self, actions: Tensor) -> np.ndarray:
        """Actions as points of the env's space."""
        array, space = actions.cpu().numpy(), self.actor.layout.actions
        if self.actor.discrete:
            return array
        return (space.low + (array + 1) / 2 * (space.high - space.low)).clip(space.low, space.high)

    def act(self, observed: Observed) -> np.ndarray:
        return self.for_env(self.decide(observed.observations, observed.masks).actions)

    def __repr__(self) -> str:
        return f"NetworkPolicy(greedy={self.greedy}, episode={self.episode})"
