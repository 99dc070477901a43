"""The options that make a problem change, fail or congest. They all combine."""

import dataclasses
from typing import Any

import numpy as np

from servicezoo_core.checks import fits_memory, number, whole
from wsc_envs.catalogs import Measurements, load_measurements

MASK_PERIODS = 32  # after which the masks repeat
_FLUCTUATION_STREAM, _MASK_STREAM = range(2)
_FRACTIONS = ("fluctuation", "noise", "drift", "shifts", "churn", "outages", "congestion")


@dataclasses.dataclass(frozen=True, repr=False)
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
        seed: Decides which services change, and how. By default, the problem's seed.

    Examples:
        >>> import wsc_envs
        >>> wsc_envs.random_problem(10, 5, seed=3, scenario=Scenario(churn=0.1)).scenario
        Scenario(churn=0.1, seed=3)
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
    seed: int | None = None

    def __post_init__(self) -> None:
        checked: dict[str, Any] = {name: number(name, getattr(self, name), 0, 1) for name in _FRACTIONS}
        checked |= {name: whole(name, getattr(self, name), 1, 2**31) for name in ("period", "drift_period")}
        checked["providers"] = whole("providers", self.providers, 1, 100_000)
        checked["seed"] = None if self.seed is None else whole("seed", self.seed)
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
    def replaces_qos(self) -> bool:
        """Whether a service's mean QoS can differ from what it advertises."""
        return bool(self.fluctuation or self.drift or self.shifts) or self.replay is not None

    @property
    def draws(self) -> bool:
        """Whether `seed` decides anything."""
        return self.replaces_qos or self.changes_masks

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

    def fluctuation_times(self, first: np.ndarray) -> np.ndarray:
        """[service] The episode in which it gets new QoS. `first` is `Graph.first`."""
        if not self.fluctuation:
            return np.empty(0, np.int64)
        rng = np.random.default_rng([self.seed or 0, _FLUCTUATION_STREAM])
        start, stop = self.fluctuation_window
        times = np.full(first[-1], np.iinfo(np.int64).max)
        # Rounding the running total keeps the overall fraction right where nodes are small.
        for node, quota in enumerate(np.diff(np.round(first * self.fluctuation)).astype(int)):
            chosen = first[node] + rng.permutation(first[node + 1] - first[node])[:quota]
            times[chosen] = start + (np.arange(quota) + rng.random()) / max(quota, 1) * (stop - start)
        return times

    def masks(self, counts: np.ndarray) -> np.ndarray:
        """[period, node, action] for `counts` services at each node. Every node keeps one action."""
        n_periods = MASK_PERIODS if self.changes_masks else 1
        fits_memory("the masks", n_periods * len(counts) * counts.max(), "Use fewer nodes or services.")
        exists = np.arange(counts.max()) < counts[:, None]
        masks = np.tile(exists.astype(np.int8), (n_periods, 1, 1))
        if self.changes_masks:
            rng = np.random.default_rng([self.seed or 0, _MASK_STREAM])
            provider = rng.integers(self.providers, size=exists.shape)
            for mask in masks:
                mask[rng.random(exists.shape) < self.churn] = 0
                mask[(rng.random(self.providers) < self.outages)[provider]] = 0
        masks[:, :, 0] |= ~masks.any(axis=2)
        return masks

    def settings(self) -> dict[str, Any]:
        """The fields that differ from their defaults."""
        values = {field: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {field.name: value for field, value in values.items() if value != field.default}

    def __repr__(self) -> str:
        return f"Scenario({', '.join(f'{name}={value!r}' for name, value in self.settings().items())})"


SCENARIO_FIELDS = tuple(field.name for field in dataclasses.fields(Scenario) if field.name != "seed")
# The fields that only tune others, and those others.
TUNES = {
    "fluctuation_window": ("fluctuation",),
    "drift_period": ("drift",),
    "period": ("shifts", "churn", "outages", "replay"),
    "providers": ("outages",),
    "penalty": ("failures",),
}
