"""Our envs as a Stable-Baselines3 `VecEnv`: one compiled call steps them all."""

from collections import deque
from collections.abc import Sequence
from itertools import repeat
from operator import setitem
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from servicezoo_core.adapters.batch import OUTSIDE_SPACE
from servicezoo_core.adapters.vector import TeamVectorEnv
from servicezoo_core.envs import ParallelEnv, SingleEnv


def identified_space(space: Any, n_agents: int) -> spaces.Space[Any]:
    """The space of what `identified` returns."""
    if isinstance(space, spaces.Box):
        low, high = np.append(space.low, [0] * n_agents), np.append(space.high, [1] * n_agents)
        return spaces.Box(low.astype(np.float32), high.astype(np.float32))
    return spaces.MultiDiscrete(
        [*([space.n] if isinstance(space, spaces.Discrete) else space.nvec), n_agents]
    )


def identified(observations: np.ndarray) -> np.ndarray:
    """Observations [env, agent, ...] followed by the agent's index, which is one-hot in a Box."""
    n_envs, n_agents = observations.shape[:2]
    is_box = observations.dtype.kind == "f"
    tags = np.eye(n_agents, dtype=observations.dtype) if is_box else np.arange(n_agents)[:, None]
    parts = observations.reshape(n_envs, n_agents, -1), np.broadcast_to(tags, (n_envs, *tags.shape))
    return np.concatenate(parts, axis=2)


class SlotVecEnv(VecEnv):
    """`num_envs` envs like `env`, with a slot for each agent of each, so that one model plays them all.

    Slot `i * n_agents + a` is agent `a` of env `i`, and the attribute `num_envs` counts slots, as SB3
    requires. Masks stay out of the observation: MaskablePPO reads them from `action_masks`.

    Args:
        env: one of our Gymnasium or PettingZoo parallel envs, unwrapped. It is not moved.
        identify: whether each observation ends with the agent's index. By default it does if the env's
            agents are not interchangeable, since a shared model could not otherwise tell them apart.
        step_infos: with False, only an episode's last step fills its info dicts, which is quicker.
    """

    def __init__(
        self, env: Any, num_envs: int = 1, *, identify: bool | None = None, step_infos: bool = True
    ) -> None:
        if type(env) not in (ParallelEnv, SingleEnv):
            raise ValueError(
                f"vec_env steps the compiled rules itself, so it needs one of our Gymnasium or parallel envs "
                f"as it was made, not {type(env).__name__}. Pass env.unwrapped and use SB3's own wrappers "
                "(VecMonitor, VecNormalize) on the result, or keep a Gymnasium wrapper with DummyVecEnv."
            )
        self.envs = TeamVectorEnv(env.game, num_envs, max_cycles=env.max_cycles, render_mode=env.render_mode)
        self.n_agents = len(env.game.agents)
        self.identify = self.n_agents > 1 and not env.game.interchangeable if identify is None else identify
        self.step_infos = step_infos
        space = self.envs.agent_observation_space
        space = identified_space(space, self.n_agents) if self.identify else space
        super().__init__(self.envs.num_envs * self.n_agents, space, self.envs.agent_action_space)
        self.metadata = self.envs.metadata | self.metadata

    def _slots(self, array: np.ndarray) -> np.ndarray:
        return array.reshape(self.num_envs, *array.shape[2:])

    def _observe(self) -> np.ndarray:
        observations = self.envs.batch.observe()
        return self._slots(identified(observations) if self.identify else observations)

    def _infos(self, slots: np.ndarray | None = None) -> list[dict[str, Any]]:
        """Fresh info dicts for some slots or all, filled a key at a time so that the loops run in C."""
        info = self.envs.batch.world.info
        blank = dict.fromkeys(info._fields) | {"TimeLimit.truncated": False}
        infos = list(map(dict.copy, repeat(blank, self.num_envs if slots is None else len(slots))))
        for key, array in zip(info._fields, info, strict=True):
            column = self._slots(array) if slots is None else self._slots(array)[slots]
            deque(map(setitem, infos, repeat(key), column.tolist() if column.ndim == 1 else column.copy()), 0)
        return infos

    def reset(self) -> np.ndarray:
        options = self._options[0]
        if len(set(map(repr, self._options))) > 1:
            raise ValueError("these envs reset together, so set_options takes one dict for all of them")
        self.envs.reset(seed=self._seeds[0], options=options)
        self._reset_seeds()
        self._reset_options()
        self.reset_infos = self._infos()
        return self._observe()

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Give env i the seed `seed + i` at the next reset. Returns each slot's seed."""
        self._seeds = [one for one in super().seed(seed)[: self.envs.num_envs] for _ in range(self.n_agents)]
        return self._seeds

    def step_async(self, actions: np.ndarray) -> None:
        self.envs._require_reset()
        batch = self.envs.batch
        batch.write_actions(actions, (self.num_envs, *batch.actions.shape[2:]))

    def step_wait(self) -> VecEnvStepReturn:
        batch, frame = self.envs.batch, self.envs.batch.world.frame
        if batch.step() == OUTSIDE_SPACE:
            raise batch.action_error(self._slots(batch.actions))
        rewards = frame.reward.astype(np.float32).ravel()
        dones = (frame.terminated | frame.truncated).repeat(self.n_agents)
        infos = self._infos() if self.step_infos else [{} for _ in range(self.num_envs)]
        ended = dones.nonzero()[0]
        if len(ended):
            slots = ended.tolist()
            last = [infos[slot] for slot in slots] if self.step_infos else self._infos(ended)
            truncated = frame.truncated[ended // self.n_agents].tolist()
            for slot, info, observation, cut in zip(
                slots, last, self._observe()[ended], truncated, strict=True
            ):
                info["terminal_observation"], info["TimeLimit.truncated"] = observation, cut
                infos[slot] = info
            batch.reset_finished()
        return self._observe(), rewards, dones, infos

    def action_masks(self) -> np.ndarray:
        """A fresh bool array [slot, action]."""
        return self._slots(self.envs.batch.action_masks()).view(bool)

    def has_attr(self, attr_name: str) -> bool:
        return hasattr(self.envs, attr_name) and (attr_name != "action_masks" or self.envs.batch.discrete)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self.envs, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if set(self._get_indices(indices)) != set(range(self.num_envs)):
            raise ValueError(f"these envs share their settings, so {attr_name} can be set only for all slots")
        setattr(self.envs, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> Any:
        """Each slot's "action_masks", or its env's "state" or "render"."""
        if method_name == "action_masks":
            return (
                self.action_masks()
                if indices is None
                else self.action_masks()[list(self._get_indices(indices))]
            )
        if method_name not in ("state", "render"):
            raise AttributeError(f"env_method can call action_masks, state or render, not {method_name!r}")
        results = getattr(self.envs, method_name)(*args, **kwargs)
        return [
            None if results is None else results[slot // self.n_agents] for slot in self._get_indices(indices)
        ]

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def get_images(self) -> Sequence[np.ndarray | None]:
        """One picture for each env, not for each slot."""
        return self.envs.render() if self.render_mode == "rgb_array" else [None] * self.envs.num_envs

    def close(self) -> None:
        self.envs.close()
