"""A model-based team learner: try everything once, keep checking what might be best, and plan."""

import collections
import copy
import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from agents.algorithms.prioritized_sweeping.planning import finish_planning
from agents.algorithms.prioritized_sweeping.priority_queue import rebuild
from agents.algorithms.prioritized_sweeping.step import prioritized_sweeping
from agents.algorithms.prioritized_sweeping.world_model import TUNING, WorldModel, model_ranges, new_model
from agents.memory import STATE_POOL, Advance, Memory
from agents.primitives.records import Zeros, filled
from agents.tabular.checkpoint import Ranges
from agents.tabular.greedy import AgentState, best_action, row_of
from agents.tabular.learner import TabularLearner
from agents.tabular.settings import TableSettings, setting
from servicezoo_core.checks import number, whole

_FINAL_SWEEPS = 1000  # backups for each state that the greedy policy may spend on emptying the queue
_bonus, _half_life = partial(number, low=0.0, high=1e6), partial(number, low=1.0)


@dataclasses.dataclass(frozen=True, kw_only=True)
class SweepingSettings(TableSettings):
    """Those of `TableSettings`, and these. `gamma` is near 1, since quality is an undiscounted sum.

    Attributes:
        planning: The actions that planning may look at, for each action played.
        optimism: The exploration bonus for uncertainty, in standard errors.
        curiosity: The bonus for age, in standard deviations of the reward, once the state has had as many
            visits since the action's last trial as it has actions.
        half_life: Of the transition counts and the long mean of each reward, in episodes.
        short_half_life: Of the short mean of each reward.
        surprise: The standard deviations of noise beyond which a reward counts as a change.
    """

    gamma: float = 0.999
    planning: int = setting(200, partial(whole, low=0, high=10**6))
    optimism: float = setting(2.0, _bonus)
    curiosity: float = setting(1.0, _bonus)
    half_life: float = setting(2000.0, _half_life)
    short_half_life: float = setting(50.0, _half_life)
    surprise: float = setting(3.0, partial(number, low=0.0))


class PrioritizedSweeping(TabularLearner):
    """Learns a model of rewards and transitions, plans on it, and explores where the model is weakest.

    It takes the arguments of `TabularLearner`, and these settings, which `PrioritizedSweeping.Settings`
    explains: `gamma`, `planning`, `optimism`, `curiosity`, `half_life`, `short_half_life`, `surprise`,
    `share_table`, `own_reward` and `ties`.

    Examples:
        >>> import pettingzoo, agents, wsc_envs
        >>> env = pettingzoo.make("parallel", "wsc/team-v0", n_states=8, n_services=5)
        >>> team = agents.PrioritizedSweeping(env, seed=0)
        >>> history = agents.train(team, env, episodes=100, seed=0)
        >>> wsc_envs.evaluate(team.policy, env).deviation < 0.01
        True
    """

    name = "prioritized-sweeping"
    Settings = SweepingSettings
    presets: ClassVar[dict[str, dict[str, Any]]] = {"general": {"gamma": 0.99, "ties": "varying"}}
    n_pools = 3
    _planned: tuple[Any, np.ndarray] | None = None

    @property
    def advance(self) -> Advance:
        return prioritized_sweeping

    def _extra(self, zeros: Zeros, capacities: Sequence[int]) -> WorldModel:
        return new_model(zeros, capacities, self.layout, filled(TUNING, vars(self.config)))

    def ranges(self, memory: Memory) -> Ranges:
        return model_ranges(memory.extra, memory.used)

    def refresh(self, memory: Memory) -> None:
        super().refresh(memory)
        rebuild(memory.extra.queue)

    def _table(self) -> np.ndarray:
        """The model's values, with planning finished on a copy so that training is not changed."""
        model, values, used = self.memory.extra, self.memory.values, self.memory.used
        version = model.scale["rewards"][0], used[STATE_POOL]
        if self._planned is None or self._planned[0] != version:
            copied = {name: copy.deepcopy(getattr(model, name)) for name in ("states", "queue", "scratch")}
            q, backups = values.q.copy(), _FINAL_SWEEPS * used[STATE_POOL]
            finish_planning(model._replace(**copied), q, values.legal, self.config.gamma, backups)
            self._planned = version, q[: used[STATE_POOL]]
        return self._planned[1]

    def _greedy(self, team: list[AgentState]) -> list[int]:
        """The best of the actions tried, given the choices of the agents before."""
        model, q, chosen = self.memory.extra, self._table(), []
        taken: dict[int, np.ndarray] = collections.defaultdict(lambda: np.zeros(q.shape[1]))  # by row
        for one in team:
            values = row_of(q, one)
            if one.row >= 0:
                effect = taken[one.row][: len(values)] * model.states["crowding"][one.row]
                values = np.where(row_of(model.cells["outcome"], one), values + effect, -np.inf)
            chosen.append(best_action(values, one))
            taken[one.row][chosen[-1]] += 1
        return chosen
