"""A parallel env, played in turns."""

import operator
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from pettingzoo.utils.conversions import parallel_to_aec_wrapper


class TurnEnv(parallel_to_aec_wrapper):
    """PettingZoo's conversion. It checks the order of calls itself, as a wrapper for that is slow."""

    def __init__(self, parallel_env: Any) -> None:
        super().__init__(parallel_env)
        self.agents: list[str] = []
        self._n_actions = int(getattr(parallel_env.game.action_space, "n", 0))

    @property
    def max_cycles(self) -> int:
        return self.unwrapped.max_cycles

    @max_cycles.setter
    def max_cycles(self, value: int) -> None:
        self.unwrapped.max_cycles = value

    def last(self, observe: bool = True) -> Any:
        self._require_episode()
        return super().last(observe)

    def step(self, action: Any) -> None:
        self._require_episode()
        if self.env.agents:  # or else a bad action would raise on the last agent's turn
            self._check(action)
        super().step(action)

    def _check(self, action: Any) -> None:
        try:
            if self._n_actions:
                inside = 0 <= operator.index(action) < self._n_actions
            else:
                space, values = self.unwrapped.game.action_space, np.asarray(action, float)
                inside = (
                    values.shape == space.shape and ((values >= space.low) & (values <= space.high)).all()
                )
        except (TypeError, ValueError):
            inside = False
        if not inside:
            raise self.unwrapped.batch.action_error({self.agent_selection: action})

    def agent_iter(self, max_iter: int = 2**63) -> Any:
        self.unwrapped._require_reset()
        return super().agent_iter(max_iter)

    def _require_episode(self) -> None:
        if not self.agents:
            raise ResetNeeded("no episode is running: call reset() first")
