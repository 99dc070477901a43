"""The layout of a learner's tables in memory, and their growth within the limit."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from agents.memory import CLOCK, PLACE, PLAN, SEAT, STATE_POOL, Memory, Setup
from agents.tabular.encoding import Roster
from agents.tabular.index import new_index
from agents.tabular.records import Zeros, filled
from agents.tabular.schedules import SCHEDULE, schedule_record
from agents.values import new_values
from servicezoo_core.checks import fits_memory

MAX_DENSE_STATES = 2**16
FIRST_CAPACITY = 64
_FEWEST_USEFUL_ROWS = 4096
_REMEDY = "Use fewer states or actions (a coarser grid, fewer bins), or let the agents share one table."


class Layout:
    """Small state spaces get every row at once. Larger ones get a row for each state that is met."""

    def __init__(self, roster: Roster, settings: dict[str, Any], n_pools: int) -> None:
        self._settings = settings
        self.n_agents, self.n_actions = len(roster.members), roster.n_actions
        self.shared = settings.get("share_table", False)
        sizes = [member.encoder.n_states for member in roster.members[: 1 if self.shared else None]]
        self.dense = max(sizes) <= MAX_DENSE_STATES
        self.places = np.zeros(self.n_agents, PLACE)
        if not self.shared:
            self.places["table"] = range(self.n_agents)
            self.places["first_row"] = np.cumsum([0, *sizes[:-1]]) if self.dense else 0
        # A step takes at most one item of each pool for each agent.
        self.first_capacities = [max(FIRST_CAPACITY, 1 << self.n_agents.bit_length())] * n_pools
        if self.dense:
            self.first_capacities[STATE_POOL] = int(sum(sizes))

    def _build(self, zeros: Zeros, capacities: Sequence[int], extra: Callable[..., Any]) -> Memory:
        settings, n_rows = self._settings, capacities[STATE_POOL]
        boltzmann = settings.get("exploration") == "boltzmann"
        rates = [schedule_record(settings.get(name, 0.0)) for name in ("alpha", "epsilon")]
        own_done = settings.get("own_reward", False)
        own_reward = own_done and settings.get("form") != "joint"
        plan = {**settings, "boltzmann": boltzmann, "own_reward": own_reward, "own_done": own_done}
        limits = np.array(capacities, np.int64) - self.n_agents
        limits[STATE_POOL] += self.n_agents * self.dense
        return Memory(
            setup=Setup(filled(PLAN, plan), np.array(rates, SCHEDULE), self.places, limits),
            seats=np.zeros(self.n_agents, SEAT),
            clock=filled(CLOCK, {"alpha": rates[0][0], "epsilon": rates[1][0]}),
            streams=np.zeros(1, np.uint64),
            used=np.array([n_rows * self.dense] + [0] * (len(capacities) - 1), np.int64),
            lookup=new_index(zeros, 0 if self.dense else n_rows),
            values=new_values(zeros, n_rows, self.n_actions, boltzmann),
            extra=extra(zeros, capacities),
        )

    def allocate(self, capacities: Sequence[int], extra: Callable[[Zeros, Sequence[int]], Any]) -> Memory:
        """Empty tables, measured before they are made."""
        sizes = []

        def measure(shape: Any, dtype: Any) -> np.ndarray:
            sizes.append(math.prod(shape if isinstance(shape, tuple) else [shape]) * np.dtype(dtype).itemsize)
            return np.zeros(0, dtype)

        n_rows = max(capacities[STATE_POOL], 0 if self.dense else _FEWEST_USEFUL_ROWS)
        self._build(measure, [n_rows, *capacities[1:]], extra)
        fits_memory(f"tables of {n_rows:,} states x {self.n_actions:,} actions", sum(sizes), _REMEDY)
        return self._build(np.zeros, capacities, extra)
