"""Rates that change with the episodes learnt, or with the visits to a state."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from servicezoo_core.checks import choice, number, whole
from servicezoo_core.jit import kernel, record

SHAPES = ("linear", "exponential", "harmonic")
_LINEAR, _EXPONENTIAL = 0, 1
SCHEDULE = record(start=float, end=float, episodes=np.int64, shape_code=np.int64)


@dataclasses.dataclass(frozen=True)
class Schedule:
    """A rate that goes from `start` to `end` over `episodes` episodes, and then stays.

    A dict with the same keys does as well wherever this is taken.

    Args:
        start: The rate in the learner's first episode.
        end: The rate from episode `episodes` on.
        episodes: How long the change takes.
        shape: What changes by equal steps: the rate (`"linear"`), its logarithm (`"exponential"`) or its
            reciprocal (`"harmonic"`).

    Examples:
        >>> import gymnasium, agents
        >>> fading = agents.Schedule(1.0, 0.05, episodes=2000)
        >>> agents.QLearning(gymnasium.make("FrozenLake-v1"), epsilon=fading).settings["epsilon"]["end"]
        0.05
    """

    start: float
    end: float
    episodes: int
    shape: str = "linear"

    def __post_init__(self) -> None:
        low = 0.0 if choice("schedule shape", self.shape, SHAPES) == "linear" else 1e-12
        for name in ("start", "end"):
            object.__setattr__(self, name, number(f"a {self.shape} {name}", getattr(self, name), low, 1.0))
        object.__setattr__(self, "episodes", whole("a schedule's episodes", self.episodes, 1))


def _power_of_visits(text: str) -> float:
    found = re.fullmatch(r"1/visits(?:\^(\d*\.?\d+))?", text.replace(" ", ""))
    if not found:
        raise ValueError(
            f'a rate is a number, a schedule, "1/visits" or a power such as "1/visits^0.7", not {text!r}'
        )
    return number("the power of visits", float(found[1] or 1), 0.0, 1.0)


def checked_rate(name: str, value: Any) -> float | dict[str, Any] | str:
    """A number, a `Schedule` or its dict, or a power of 1/visits, as a plain JSON value."""
    if isinstance(value, str):
        _power_of_visits(value)
        return value
    if isinstance(value, Mapping):
        for key in value:
            choice(f"key of the {name} schedule", key, [field.name for field in dataclasses.fields(Schedule)])
        if missing := [key for key in ("start", "end", "episodes") if key not in value]:
            raise ValueError(f"the {name} schedule lacks {' and '.join(missing)}")
        value = Schedule(**value)
    return dataclasses.asdict(value) if isinstance(value, Schedule) else number(name, value, 0.0, 1.0)


def schedule_record(rate: float | dict[str, Any] | str) -> tuple[float, float, int, int]:
    """What `checked_rate` returned, as a `SCHEDULE`."""
    if isinstance(rate, str):
        rate = _power_of_visits(rate)
    if isinstance(rate, dict):
        return rate["start"], rate["end"], rate["episodes"], SHAPES.index(rate["shape"])
    return rate, rate, 0, _LINEAR


@kernel
def rate_at(schedule: Any, episode: int) -> float:
    if episode >= schedule.episodes:
        return schedule.end
    part = episode / schedule.episodes
    if schedule.shape_code == _LINEAR:
        return schedule.start + part * (schedule.end - schedule.start)
    if schedule.shape_code == _EXPONENTIAL:
        return schedule.start * (schedule.end / schedule.start) ** part
    return 1 / ((1 - part) / schedule.start + part / schedule.end)
