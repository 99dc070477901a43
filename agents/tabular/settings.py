"""The settings that learners share. Each learner has a dataclass, whose fields carry their own checks."""

import copy
import dataclasses
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from agents.primitives.schedules import Schedule, checked_rate
from servicezoo_core.checks import MAX_REWARD, choice, number

Rate = float | Schedule | dict[str, Any] | str


def setting(default: Any, check: Callable[[str, Any], Any], **only_if: Any) -> Any:
    """A field that `check(name, value)` makes a plain JSON value, and that counts `only_if` others are so."""
    return dataclasses.field(default=default, metadata={"check": check, "only_if": only_if})


def switch(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be true or false, not {value!r}")
    return bool(value)


def _switch_or_none(name: str, value: Any) -> bool | None:
    return None if value is None else switch(name, value)


def one_of(*options: str) -> Callable[[str, Any], str]:
    return partial(choice, options=options)


fraction = partial(number, low=0.0, high=1.0)
_temperature = partial(number, low=1e-12, high=1e100)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """The base of a learner's settings. A field that a subclass gives a new default keeps its check."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if check := self._rules(name).get("check"):
                object.__setattr__(self, name, check(name, value))

    @classmethod
    def _rules(cls, name: str) -> Mapping[str, Any]:
        # `TabularLearner` itself reads those of `TemporalDifference`, whichever class declares them.
        fields = (
            getattr(kind, "__dataclass_fields__", {}).get(name) for kind in (*cls.__mro__, TemporalDifference)
        )
        return next((field.metadata for field in fields if field and field.metadata), {})

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        """Every setting's default, by name."""
        return vars(cls())

    @classmethod
    def extended(cls, defaults: Mapping[str, Any]) -> type["Settings"]:
        """A subclass with these settings as well."""
        fields = [
            (name, Any, dataclasses.field(default_factory=partial(copy.deepcopy, default)))
            for name, default in defaults.items()
        ]
        return dataclasses.make_dataclass("Settings", fields, bases=(cls,), frozen=True, kw_only=True)

    def unused(self) -> dict[str, str]:
        """The settings that the others leave without effect, each with what it would need."""
        return {
            name: f"{other}={needed!r}"
            for name in vars(self)
            for other, needed in self._rules(name).get("only_if", {}).items()
            if getattr(self, other, needed) != needed
        }


@dataclasses.dataclass(frozen=True, kw_only=True)
class TableSettings(Settings):
    """What every learner with a table has.

    Attributes:
        gamma: The discount.
        share_table: Whether all agents learn one table. None shares it if the env's
            `metadata["interchangeable_agents"]` is true.
        own_reward: Whether to learn from `info["own_reward"]` and bootstrap until `info["own_done"]`, where
            an env has them. None does so unless one of our envs was given a `reward=`.
        ties: How the greedy policy breaks ties: the same way at each visit to a state (`"fixed"`), or anew
            at each step (`"varying"`), so that it does not stand still where it has learnt nothing.
    """

    gamma: float = setting(0.9, fraction)
    share_table: bool | None = setting(None, _switch_or_none)
    own_reward: bool | None = setting(None, _switch_or_none)
    ties: str = setting("fixed", one_of("fixed", "varying"))


@dataclasses.dataclass(frozen=True, kw_only=True)
class TemporalDifference(TableSettings):
    """The settings of Q-learning, with the constants of the composition paper's baselines.

    Attributes:
        alpha: The step size: a number, a `Schedule`, or `"1/visits"` to each state and action, which may
            have a power, as in `"1/visits^0.7"`.
        initial_value: The value of an action before its first update.
        exploration: `"epsilon-greedy"` or `"boltzmann"`.
        epsilon: The share of random actions, likewise, but the visits are those to the state.
        temperature: Boltzmann's temperature in a state's first visit.
        cooling: What each visit multiplies a state's temperature by.
        min_temperature: Where cooling stops.
    """

    alpha: Rate = setting(0.6, checked_rate)  # noqa: RUF009 - it makes a field
    initial_value: float = setting(0.0, partial(number, low=-MAX_REWARD, high=MAX_REWARD))
    exploration: str = setting("epsilon-greedy", one_of("boltzmann", "epsilon-greedy"))
    epsilon: Rate = setting(0.6, checked_rate, exploration="epsilon-greedy")  # noqa: RUF009
    temperature: float = setting(10.0, _temperature, exploration="boltzmann")
    cooling: float = setting(0.999, fraction, exploration="boltzmann")
    min_temperature: float = setting(0.01, _temperature, exploration="boltzmann")


@dataclasses.dataclass(frozen=True, kw_only=True)
class OnPolicy(TemporalDifference):
    """The settings of Sarsa.

    Attributes:
        target: Bootstrap from the action played next (`"sampled"`), or from the mean over the exploring
            policy (`"expected"`), which is Expected Sarsa.
    """

    target: str = setting("sampled", one_of("sampled", "expected"))


# `preset="general"`: for other people's envs, whatever the budget and the scale of their rewards.
GENERAL = {
    "gamma": 0.99,
    "alpha": "1/visits^0.4",
    "exploration": "epsilon-greedy",
    "epsilon": "1/visits^0.25",
    "ties": "varying",
}
