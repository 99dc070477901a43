"""Our envs as a Stable-Baselines3 `VecEnv`: one compiled call steps them all."""

from collections import deque
from collections.abc import Sequence
from itertools import repeat
from operator import setitem
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from servicezoo_core.adapters.agent_ids import identified
from servicezoo_core.adapters.batch import MAX_ENVS, OUTSIDE_SPACE
from servicezoo_core.envs import is_plain, vectorize
from servicezoo_core.streams import MAX_SEED

_NOT_CUT = {"TimeLimit.truncated": False}


class SlotVecEnv(VecEnv):
    """What `vec_env` returns. Slot `i * n_agents + a` is agent `a` of env `i`.

    The attribute `num_envs` counts slots, as SB3 requires. Masks stay out of the observation: MaskablePPO
    reads them from `action_masks`.

    Examples:
        >>> import pettingzoo, wsc_envs
        >>> from agents import sb3
        >>> envs = sb3.SlotVecEnv(pettingzoo.make("parallel", "wsc/congestion-v0"), 2)
        >>> envs.reset().shape, envs.action_masks().shape
        ((8, 2), (8, 10))
    """

    def __init__(
        self, env: Any, num_envs: int = 1, *, identify: bool | None = None, step_infos: bool = True
    ) -> None:
        if not is_plain(env):
            raise ValueError(
                f"vec_env steps the compiled rules itself, so it needs one of our Gymnasium or parallel envs "
                f"as it was made, not {type(env).__name__}. Pass env.unwrapped and use SB3's own wrappers "
                "(VecMonitor, VecNormalize) on the result, or keep a Gymnasium wrapper with DummyVecEnv."
            )
        self.envs = envs = vectorize(env, num_envs, team=True, identify=identify, render_mode=env.render_mode)
        self.n_agents, self.identify, self.step_infos = len(env.game.agents), envs.identify, step_infos
        super().__init__(envs.num_envs * self.n_agents, envs.agent_observation_space, envs.agent_action_space)
        self.metadata = envs.metadata | self.metadata

    def _slots(self, array: np.ndarray) -> np.ndarray:
        return array.reshape(self.num_envs, *array.shape[2:])

    def _observe(self) -> np.ndarray:
        observations = self.envs.batch.observe()
        return self._slots(identified(observations) if self.identify else observations)

    def _infos(self, slots: np.ndarray | None = None, extra: Any = _NOT_CUT) -> list[dict[str, Any]]:
        """Fresh info dicts for some slots or all, filled a key at a time so that the loops run in C."""
        info = self.envs.batch.world.info
        blank = dict.fromkeys(info._fields) | extra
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
        self.reset_infos = self._infos(extra={})
        return self._observe()

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Seed the envs at the next reset, so that no two seeds share an env. Returns each slot's seed."""
        first = int(super().seed(seed)[0] or 0) * MAX_ENVS & MAX_SEED
        self._seeds = [first + slot // self.n_agents for slot in range(self.num_envs)]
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
            deque(map(setitem, repeat(self.reset_infos), slots, self._infos(ended, {})), 0)
        return self._observe(), rewards, dones, infos

    def action_masks(self) -> np.ndarray:
        """A fresh bool array [slot, action]."""
        return self._slots(self.envs.batch.action_masks()).view(bool)

    def has_attr(self, attr_name: str) -> bool:
        return hasattr(self.envs, attr_name) and (attr_name != "action_masks" or self.envs.batch.discrete)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        name = f"agent_{attr_name}" if attr_name in ("observation_space", "action_space") else attr_name
        return [getattr(self.envs, name) for _ in self._get_indices(indices)]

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

    def __repr__(self) -> str:
        return f"SlotVecEnv({self.envs.game.name}, {self.envs.num_envs} envs x {self.n_agents} agents)"


def vec_env(
    env: Any, num_envs: int = 1, *, identify: bool | None = None, step_infos: bool = True
) -> SlotVecEnv:
    """Make an SB3 `VecEnv` with a slot for each agent of each env, so that one model plays them all.

    Args:
        env: One of our Gymnasium or PettingZoo parallel envs, without wrappers. It is not stepped.
        num_envs: The number of envs, which one compiled call steps.
        identify: Whether each observation ends with the agent's index. By default it does wherever agents
            that see the same must act differently.
        step_infos: With False, only an episode's last step fills its info dicts, which is quicker.

    Returns:
        A `VecEnv` with `num_envs` x agents slots.

    Examples:
        >>> import pettingzoo, wsc_envs
        >>> from agents import sb3
        >>> sb3.vec_env(pettingzoo.make("parallel", "wsc/vacation-v0"), 8).num_envs
        32
    """
    return SlotVecEnv(env, num_envs, identify=identify, step_infos=step_infos)
