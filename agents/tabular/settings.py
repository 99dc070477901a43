"""The defaults that learners share, and the check of every setting."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from agents.tabular.schedules import checked_rate
from servicezoo_core.checks import choice, number, whole

TEMPORAL_DIFFERENCE = {
    "alpha": 0.6,
    "gamma": 0.9,
    "exploration": "epsilon-greedy",
    "epsilon": 0.6,
    "temperature": 10.0,
    "cooling": 0.999,
    "min_temperature": 0.01,
    "share_table": None,
    "own_reward": True,
}


def _switch(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be true or false, not {value!r}")
    return bool(value)


_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "alpha": checked_rate,
    "epsilon": checked_rate,
    "gamma": partial(number, low=0.0, high=1.0),
    "exploration": partial(choice, options=("boltzmann", "epsilon-greedy")),
    "temperature": partial(number, low=1e-12, high=1e100),
    "cooling": partial(number, low=0.0, high=1.0),
    "min_temperature": partial(number, low=1e-12, high=1e100),
    "share_table": lambda name, value: None if value is None else _switch(name, value),
    "own_reward": _switch,
    "form": partial(choice, options=("auto", "joint", "factored")),
    "fictitious_play": _switch,
    "beliefs": partial(choice, options=("sampled", "counts")),
    "memory": partial(whole, low=1, high=10_000),
    "samples": partial(whole, low=1, high=10_000),
    "fallback": _switch,
    "planning": partial(whole, low=0, high=10**6),
    "optimism": partial(number, low=0.0, high=1e6),
    "curiosity": partial(number, low=0.0, high=1e6),
    "half_life": partial(number, low=1.0),
    "short_half_life": partial(number, low=1.0),
    "surprise": partial(number, low=0.0),
}
# A setting that the others leave unused would make an ablation that only seems to find no effect.
_DEPENDS_ON = {
    "epsilon": ("exploration", "epsilon-greedy"),
    **dict.fromkeys(("temperature", "cooling", "min_temperature"), ("exploration", "boltzmann")),
}


def checked_settings(learner: str, defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults with `given` on top, as plain JSON values. A user's subclass checks its own settings."""
    for name in given:
        choice(f"{learner} setting", name, defaults)
    settings = {**defaults, **given}
    settings = {
        name: _CHECKS[name](name, value) if name in _CHECKS else value for name, value in settings.items()
    }
    for name, (switch, needed) in _DEPENDS_ON.items():
        if settings.get(switch, needed) != needed and settings.get(name) != defaults.get(name):
            raise ValueError(f"{name} has no effect unless {switch}={needed!r}")
    return settings
