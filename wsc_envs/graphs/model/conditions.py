"""What a scenario does to a service at one moment. The rules and the solver both ask these kernels."""

import math
from typing import NamedTuple

import numpy as np

from servicezoo_core.jit import kernel
from servicezoo_core.streams import below, keyed, uniform, unit
from wsc_envs.graphs.model.tables import QOS, Tables
from wsc_envs.graphs.scenario import MASK_PERIODS, Scenario

# Each service has fixed random traits, read from its key at these counters. Its n-th shift reads _SHIFT + n.
_FLUCTUATED, _TURN, _PARTNER, _PHASE, _COLUMN, _SHIFT = range(6)


class Conditions(NamedTuple):
    """A `Scenario` for compiled code. An attribute index of -1 or an empty array means off."""

    alters_qos: bool
    seed: int
    period: int
    mask_periods: int
    noise: float
    drift: float
    drift_period: int
    shifts: float
    congestion: float
    failure_attribute: int
    fully_available: float
    failure_reward: float
    fluctuates_at: np.ndarray  # [service] episode
    replay_attribute: int
    replay_values: np.ndarray  # [measurement], grouped by slice and column
    replay_start: np.ndarray  # [group + 1]
    replay_mean: np.ndarray  # [slice, column]


def build_conditions(
    scenario: Scenario,
    attributes: tuple[str, ...],
    first: np.ndarray,
    lowest: float,
    fully_available: float,
    replayed_times: np.ndarray,
) -> Conditions:
    """`first` is `Graph.first`, and `lowest` the lowest reward."""
    replay, start, mean = scenario.replay, np.empty(0, np.int64), np.empty((0, 0))
    if replay is not None:
        start = np.array(replay.start, np.int64)
        mean = (np.add.reduceat(replayed_times, start[:-1]) / np.diff(start)).reshape(replay.n_slices, -1)
    return Conditions(
        alters_qos=scenario.replaces_qos or bool(scenario.noise or scenario.congestion),
        seed=scenario.seed or 0,
        period=scenario.period,
        mask_periods=MASK_PERIODS if scenario.changes_masks else 1,
        noise=scenario.noise,
        drift=scenario.drift,
        drift_period=scenario.drift_period,
        shifts=scenario.shifts,
        congestion=scenario.congestion,
        failure_attribute=attributes.index("availability") if scenario.failures else -1,
        fully_available=fully_available,
        failure_reward=lowest - scenario.penalty,
        fluctuates_at=scenario.fluctuation_times(first),
        replay_attribute=-1 if replay is None else attributes.index("response_time"),
        replay_values=replayed_times,
        replay_start=start,
        replay_mean=mean,
    )


@kernel
def _trait(conditions: Conditions, service: int, counter: int) -> float:
    return unit(keyed(keyed(conditions.seed, service), counter))


@kernel
def strays(conditions: Conditions) -> bool:
    """Whether a lone call may observe other QoS than the service advertises."""
    changes = conditions.drift or conditions.shifts or len(conditions.fluctuates_at)
    return conditions.alters_qos and bool(conditions.noise or changes or conditions.replay_attribute >= 0)


@kernel
def mask_period(conditions: Conditions, episode: int) -> int:
    """Which block of the mask table holds in this episode."""
    if conditions.mask_periods == 1:
        return 0
    return episode // conditions.period % conditions.mask_periods


@kernel
def _sources(tables: Tables, conditions: Conditions, service: int, episode: int) -> tuple[int, int, float]:
    """A service's QoS now is that of a first row, moved by a weight towards that of a second."""
    n_services, row, since = tables.services.shape[1], service, 0
    if conditions.shifts:
        # Services take turns, so each period renews the stated fraction.
        turn = _trait(conditions, service, _TURN)
        n_shifts = int(episode // conditions.period * conditions.shifts + turn)
        if n_shifts:
            row = int(_trait(conditions, service, _SHIFT + n_shifts) * n_services)
            since = math.ceil((n_shifts - turn) / conditions.shifts) * conditions.period
    if len(conditions.fluctuates_at) and since <= conditions.fluctuates_at[service] <= episode:
        row = int(_trait(conditions, service, _FLUCTUATED) * n_services)
    if not conditions.drift:
        return row, row, 0.0
    phase = episode / conditions.drift_period + _trait(conditions, service, _PHASE)
    phase -= int(phase)  # `% 1.0` is a slow library call
    partner = int(_trait(conditions, service, _PARTNER) * n_services)
    return row, partner, conditions.drift * abs(2.0 * phase - 1.0)


@kernel
def _replayed_group(conditions: Conditions, row: int, episode: int) -> int:
    n_slices, n_columns = conditions.replay_mean.shape
    column = int(_trait(conditions, row, _COLUMN) * n_columns)
    return episode // conditions.period % n_slices * n_columns + column


@kernel
def _row_value(
    tables: Tables, conditions: Conditions, problem: int, row: int, attribute: int, episode: int
) -> float:
    if attribute == conditions.replay_attribute:
        return conditions.replay_mean.flat[_replayed_group(conditions, row, episode)]
    return tables.services[problem, row, QOS + attribute]


@kernel
def _blend(
    tables: Tables,
    conditions: Conditions,
    problem: int,
    sources: tuple[int, int, float],
    attribute: int,
    episode: int,
) -> float:
    row, partner, weight = sources
    value = _row_value(tables, conditions, problem, row, attribute, episode)
    if partner == row:
        return value
    return value + weight * (_row_value(tables, conditions, problem, partner, attribute, episode) - value)


@kernel
def expected_qos(
    tables: Tables, conditions: Conditions, problem: int, service: int, episode: int, qos: np.ndarray
) -> None:
    """Write the mean QoS of a lone call that succeeds."""
    sources = _sources(tables, conditions, service, episode)
    for attribute in range(len(qos)):
        qos[attribute] = _blend(tables, conditions, problem, sources, attribute, episode)


@kernel
def success_chance(tables: Tables, conditions: Conditions, problem: int, service: int, episode: int) -> float:
    if conditions.failure_attribute < 0:
        return 1.0
    sources = _sources(tables, conditions, service, episode)
    availability = _blend(tables, conditions, problem, sources, conditions.failure_attribute, episode)
    return availability / conditions.fully_available


@kernel
def failure_reward(tables: Tables, conditions: Conditions, problem: int) -> float:
    """The penalty below this problem's lowest reward. A pool has its first problem's conditions."""
    return conditions.failure_reward + (tables.lowest[problem] - tables.lowest[0])


@kernel
def reward_of(tables: Tables, problem: int, qos: np.ndarray) -> float:
    """Eq. 3, less the problem's shift."""
    reward = -tables.shift[problem]
    for attribute in range(len(qos)):
        reward += tables.slope[problem, attribute] * (qos[attribute] - tables.low[problem, attribute])
    return reward


@kernel
def crowded(value: float, worst: float, congestion: float, load: int) -> float:
    """An attribute, or a reward, when `load` agents call the service at once."""
    return worst + (value - worst) / (1.0 + congestion * (load - 1))


@kernel
def congested(
    tables: Tables, conditions: Conditions, problem: int, attribute: int, value: float, load: int
) -> float:
    """What a lone call's value of an attribute becomes among `load` calls."""
    slope = tables.slope[problem, attribute]
    if not conditions.congestion or not slope:
        return value
    worst = tables.low[problem, attribute] if slope > 0 else tables.high[problem, attribute]
    return crowded(value, worst, conditions.congestion, load)


@kernel
def observe_call(
    tables: Tables,
    conditions: Conditions,
    problem: int,
    service: int,
    episode: int,
    load: int,
    streams: np.ndarray,
    env: int,
    qos: np.ndarray,
) -> float:
    """Write the QoS that one call observes, and return its reward."""
    sources, reward = _sources(tables, conditions, service, episode), -tables.shift[problem]
    for attribute in range(len(qos)):
        value = _blend(tables, conditions, problem, sources, attribute, episode)
        low, high = tables.low[problem, attribute], tables.high[problem, attribute]
        if attribute == conditions.replay_attribute:
            row, _, weight = sources
            group = _replayed_group(conditions, row, episode)
            start, stop = conditions.replay_start[group], conditions.replay_start[group + 1]
            measured = conditions.replay_values[start + below(streams, env, stop - start)]
            value += (1.0 - weight) * (measured - conditions.replay_mean.flat[group])
        elif conditions.noise:
            # Narrowed near the ends of the scale, since clipping would move the mean.
            reach = min(conditions.noise * (high - low), value - low, high - value)
            value += reach * (2.0 * uniform(streams, env) - 1.0)
        qos[attribute] = value = congested(tables, conditions, problem, attribute, value, load)
        reward += tables.slope[problem, attribute] * (value - low)  # Eq. 3
    return reward
