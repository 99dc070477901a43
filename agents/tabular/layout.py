"""The layout of a learner's tables in memory, and their growth within the limit."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from agents.memory import CLOCK, PLACE, PLAN, SEAT, STATE_POOL, Memory, Setup
from agents.primitives.index import new_index
from agents.primitives.records import Zeros, filled, named_arrays
from agents.primitives.schedules import SCHEDULE, schedule_record
from agents.tabular.encoding import TeamEncoding
from agents.values import new_values
from servicezoo_core.checks import fits_memory

MAX_DENSE_STATES = 2**16
FIRST_CAPACITY = 64
_FEWEST_USEFUL_ROWS = 4096
_REMEDY = "Use fewer states or actions (a coarser grid, fewer bins), or let the agents share one table."
Extra = Callable[[Zeros, Sequence[int]], Any]  # makes an empty `Memory.extra` for the pools' capacities


def changing_arrays(memory: Memory) -> dict[str, np.ndarray]:
    """Every array that training changes, with a record's fields apart, by dotted path."""
    arrays = {}
    for path, array in named_arrays(memory).items():
        if array.size and not {"setup", "scratch"} & set(path.split(".")):
            fields = array.dtype.names
            arrays.update({f"{path}.{name}": array[name] for name in fields} if fields else {path: array})
    return arrays


class Layout:
    """Small state spaces get every row at once. Larger ones get a row for each state that is met."""

    def __init__(self, encoding: TeamEncoding, settings: dict[str, Any], n_pools: int) -> None:
        self._settings = settings
        self.n_agents, self.n_actions = len(encoding.members), encoding.n_actions
        self.shared = settings.get("share_table", False)
        sizes = [member.encoder.n_states for member in encoding.members[: 1 if self.shared else None]]
        self.dense = max(sizes) <= MAX_DENSE_STATES
        self.places = [(0, 0)] * self.n_agents  # each agent's table, and its first row if dense
        if not self.shared:
            self.places = list(
                enumerate(np.cumsum([0, *sizes[:-1]]).tolist() if self.dense else [0] * len(sizes))
            )
        # A step takes at most one item of each pool for each agent.
        self.first_capacities = [max(FIRST_CAPACITY, 1 << self.n_agents.bit_length())] * n_pools
        if self.dense:
            self.first_capacities[STATE_POOL] = int(sum(sizes))

    def _build(self, zeros: Zeros, capacities: Sequence[int], extra: Extra) -> Memory:
        settings, n_rows = self._settings, capacities[STATE_POOL]
        boltzmann, counted = (
            settings.get("exploration") == "boltzmann",
            isinstance(settings.get("alpha"), str),
        )
        rates = [schedule_record(settings.get(name, 0.0)) for name in ("alpha", "epsilon")]
        plan = filled(
            PLAN,
            {
                **settings,
                "boltzmann": boltzmann,
                "epsilon_by_visits": isinstance(settings.get("epsilon"), str),
                "expected": settings.get("target") == "expected",
            },
        )
        limits = np.array(capacities, np.int64) - self.n_agents
        limits[STATE_POOL] += self.n_agents * self.dense
        values = new_values(zeros, n_rows, self.n_actions, boltzmann, counted)
        if settings.get("initial_value"):
            values.q[:] = settings["initial_value"]
        return Memory(
            setup=Setup(plan, np.array(rates, SCHEDULE), np.array(self.places, PLACE), limits),
            seats=np.zeros(self.n_agents, SEAT),
            clock=filled(CLOCK, {"alpha": rates[0][0], "epsilon": rates[1][0]}),
            streams=np.zeros(1, np.uint64),
            used=np.array([n_rows * self.dense] + [0] * (len(capacities) - 1), np.int64),
            lookup=new_index(zeros, 0 if self.dense else n_rows),
            values=values,
            extra=extra(zeros, capacities),
        )

    def allocate(self, capacities: Sequence[int], extra: Extra) -> Memory:
        """Empty tables, measured before they are made."""
        sizes = []

        def measure(shape: Any, dtype: Any) -> np.ndarray:
            sizes.append(math.prod(shape if isinstance(shape, tuple) else [shape]) * np.dtype(dtype).itemsize)
            return np.zeros(0, dtype)

        n_rows = max(capacities[STATE_POOL], 0 if self.dense else _FEWEST_USEFUL_ROWS)
        self._build(measure, [n_rows, *capacities[1:]], extra)
        fits_memory(f"tables of {n_rows:,} states x {self.n_actions:,} actions", sum(sizes), _REMEDY)
        return self._build(np.zeros, capacities, extra)

    def capacities(self, memory: Memory) -> list[int]:
        """The room in each pool."""
        return [len(memory.values.q), *(memory.setup.limits[1:] + self.n_agents).tolist()]

    def grown(self, old: Memory, extra: Extra) -> Memory:
        """A copy in which the pools that were nearly full are twice the size."""
        new = self.allocate(((1 + (old.used > old.setup.limits)) * self.capacities(old)).tolist(), extra)
        new.setup.plan[:] = old.setup.plan
        targets = changing_arrays(new)
        for path, array in changing_arrays(old).items():
            targets[path][: len(array)] = array
        return new
