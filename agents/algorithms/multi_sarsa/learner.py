"""Multi-Sarsa: Sarsa for a team, with fictitious play and Boltzmann exploration.

`agents/reference.py` has the algorithm in plain NumPy. Here `joint.py` and `factored.py` hold the kernels
of its two forms, and `forms.py` their Python side.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from agents.algorithms.multi_sarsa.forms import FORMS, Form
from agents.algorithms.multi_sarsa.settings import MultiSarsaSettings, TeamSettings
from agents.memory import Advance, Memory
from agents.primitives.records import Zeros
from agents.tabular.checkpoint import Ranges
from agents.tabular.greedy import AgentState
from agents.tabular.learner import Dicts, TabularLearner
from agents.tabular.settings import GENERAL

MAX_AUTO_JOINT = 5000  # joint states x joint actions


class MultiSarsa(TabularLearner):
    """The composition paper's team: Sarsa, fictitious play and Boltzmann exploration.

    In each state an agent weights its values by a sample of what the others did there (Eq. 10), and draws
    an action with a chance proportional to exp(value / T) (Eq. 11). The team then moves the value of what
    it played by `alpha` towards the reward plus `gamma` times the value of what it plays next (Eq. 7).

    It takes the arguments of `TabularLearner`, the settings of `Sarsa`, and these, which
    `MultiSarsa.Settings` explains: `form`, `fictitious_play`, `beliefs`, `memory`, `samples` and `fallback`.

    Examples:
        >>> import pettingzoo, agents, wsc_envs
        >>> env = pettingzoo.make("parallel", "wsc/team-v0", n_states=8, n_services=5)
        >>> team = agents.MultiSarsa(env, seed=0)
        >>> history = agents.train(team, env, episodes=5000, seed=0)
        >>> team.form, wsc_envs.evaluate(team.policy, env).deviation < 0.2
        ('factored', True)
    """

    name = "multi-sarsa"
    Settings: ClassVar[type[TeamSettings]] = MultiSarsaSettings
    presets: ClassVar[dict[str, dict[str, Any]]] = {"general": GENERAL}
    off_policy: ClassVar[bool] = False

    @property
    def form(self) -> str:
        """`"joint"` or `"factored"`."""
        return self.config.form

    def joint_values(
        self, observations: Dicts, infos: Dicts | None = None
    ) -> dict[tuple[int, ...], np.ndarray]:
        """The joint form's values in one joint state.

        Args:
            observations: By agent.
            infos: By agent.

        Returns:
            For each joint action that was played there, each agent's value. Actions count from 0.
        """
        return self._form.joint_values(self.memory, self._agent_states(observations, infos or {}))

    @functools.cached_property
    def _form(self) -> Form:
        return FORMS[self.form](self.config, self.off_policy)

    @property
    def advance(self) -> Advance:
        return self._form.advance

    @property
    def n_pools(self) -> int:  # type: ignore[override]
        return self._form.n_pools

    @property
    def learns_own_reward(self) -> bool:  # type: ignore[override]
        return self._form.learns_own_reward

    def _resolve(self, config: Any) -> Any:
        members, turn_based, form = self.encoding.members, self.encoding.turn_based, config.form
        if form == "joint" and turn_based:
            raise ValueError('agents that take turns have no joint action; pass form="factored"')
        if form == "auto":
            size = math.prod(min(one.encoder.n_states * one.actions.count, 1e9) * 1.0 for one in members)
            form = "joint" if len(members) > 1 and size <= MAX_AUTO_JOINT and not turn_based else "factored"
        return dataclasses.replace(super()._resolve(config), form=form)

    def _extra(self, zeros: Zeros, capacities: Sequence[int]) -> Any:
        return self._form.allocate(zeros, capacities, self.layout)

    def ranges(self, memory: Memory) -> Ranges:
        return self._form.ranges(memory)

    def refresh(self, memory: Memory) -> None:
        super().refresh(memory)
        self._form.refresh(memory)

    def _table(self) -> np.ndarray:
        return self._form.table(self.memory)

    def _own_values(self) -> np.ndarray:
        return self._form.own_values(self.memory)

    def _greedy(self, team: list[AgentState]) -> list[int]:
        return self._form.greedy(self.memory, team)
