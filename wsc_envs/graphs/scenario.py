"""The options that make a problem change, fail or congest. They all combine."""

import dataclasses
from typing import Any

from servicezoo_core.checks import number, whole
from wsc_envs.catalogs import Measurements, load_measurements

_FRACTIONS = ("fluctuation", "noise", "drift", "shifts", "churn", "outages", "congestion")


@dataclasses.dataclass(frozen=True)
class Scenario:
    """What happens to the services over time. Everything is off by default.

    The QoS and the masks of an episode depend only on the problem and the episode's number,
    so `solve(problem, episode=...)` knows the optimum of any moment.

    Attributes:
        fluctuation: The paper's change: this fraction of each node's services gets new QoS, once.
        fluctuation_window: The episodes (first, past the last) over which those changes are spread.
        noise: Each invocation's attributes stray by up to this fraction of their range, without bias.
        drift: Each service slides up to this far towards another service's QoS, and back.
        drift_period: The episodes that one slide there and back takes.
        period: The episodes between two shifts, two draws of churn and outages, or two replayed slices.
        shifts: The fraction of services that gets new QoS at each period's start.
        churn: The chance that a service is masked during a period.
        outages: The chance that a provider, with all its services, is masked during a period.
        providers: The number of providers, among which services are dealt at random.
        failures: Whether a call succeeds only with the chance given by the service's availability.
        penalty: How much less than the worst service a failed call earns.
        congestion: With k callers at once, a service keeps 1 / (1 + congestion * (k - 1)) of
            its lead over the worst QoS. All agents then run the whole workflow.
        replay: Measurements, or their file, that supply each invocation's response time.
        seed: Decides which services change, and how.
    """

    fluctuation: float = 0.0
    fluctuation_window: tuple[int, int] = (2000, 2500)
    noise: float = 0.0
    drift: float = 0.0
    drift_period: int = 4000
    period: int = 500
    shifts: float = 0.0
    churn: float = 0.0
    outages: float = 0.0
    providers: int = 10
    failures: bool = False
    penalty: float = 0.25
    congestion: float = 0.0
    replay: Any = None
    seed: int = 0

    def __post_init__(self) -> None:
        checked: dict[str, Any] = {name: number(name, getattr(self, name), 0, 1) for name in _FRACTIONS}
        checked |= {name: whole(name, getattr(self, name), 1, 2**31) for name in ("period", "drift_period")}
        checked["providers"] = whole("providers", self.providers, 1, 100_000)
        checked["seed"] = whole("seed", self.seed)
        checked["penalty"] = number("penalty", self.penalty, 0, 1e9)
        if not checked["penalty"]:
            raise ValueError("penalty must be above 0, or failing would cost nothing")
        if not isinstance(self.failures, bool):
            raise ValueError(f"failures must be true or false, not {self.failures!r}")
        window = self.fluctuation_window
        if not isinstance(window, tuple | list) or len(window) != 2:
            raise ValueError(f"fluctuation_window must be two episode numbers, not {window!r}")
        first = whole("the start of fluctuation_window", window[0], 0, 2**40)
        checked["fluctuation_window"] = first, whole("the end of fluctuation_window", window[1], first, 2**40)
        if self.replay is not None and not isinstance(self.replay, Measurements):
            checked["replay"] = load_measurements(self.replay)
        vars(self).update(checked)

    @property
    def is_off(self) -> bool:
        return not (any(getattr(self, name) for name in _FRACTIONS) or self.failures) and self.replay is None

    @property
    def changes_masks(self) -> bool:
        return bool(self.churn or self.outages)

    @property
    def changes_each_period(self) -> bool:
        sliced = self.replay is not None and self.replay.n_slices > 1
        return bool(self.shifts or self.changes_masks or sliced)

    @property
    def is_stationary(self) -> bool:
        """Whether every episode has the same optimum."""
        return not (self.fluctuation or self.drift or self.changes_each_period)

    def sudden_changes(self, episodes: int) -> list[int]:
        """The episodes below `episodes` at which a sudden change starts."""
        starts = set(range(self.period, episodes, self.period)) if self.changes_each_period else set()
        if self.fluctuation and self.fluctuation_window[0] < episodes:
            starts.add(self.fluctuation_window[0])
        return sorted(starts)

    def settings(self) -> dict[str, Any]:
        """The fields that differ from their defaults."""
        values = {field: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {field.name: value for field, value in values.items() if value != field.default}


SCENARIO_FIELDS = tuple(field.name for field in dataclasses.fields(Scenario) if field.name != "seed")
