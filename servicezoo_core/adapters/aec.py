"""A parallel env, played in turns."""

from typing import Any

from gymnasium.error import ResetNeeded
from pettingzoo.utils.conversions import parallel_to_aec_wrapper


class TurnEnv(parallel_to_aec_wrapper):
    """PettingZoo's conversion. It checks the order of calls itself, as a wrapper for that is slow."""

    def __init__(self, parallel_env: Any) -> None:
        super().__init__(parallel_env)
        self.agents: list[str] = []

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
        super().step(action)

    def agent_iter(self, max_iter: int = 2**63) -> Any:
        self.unwrapped._require_reset()
        return super().agent_iter(max_iter)

    def _require_episode(self) -> None:
        if not self.agents:
            raise ResetNeeded("no episode is running: call reset() first")
