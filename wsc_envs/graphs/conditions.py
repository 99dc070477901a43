"""What a scenario does to a service at one moment. The rules and the solver both ask these kernels."""

import math

import numpy as np

from servicezoo_core.jit import kernel
from servicezoo_core.streams import below, keyed, uniform, unit
from wsc_envs.graphs.tables import QOS, Conditions, Tables

# Each service has fixed random traits, read from its key at these counters. Its n-th shift reads _SHIFT + n.
_FLUCTUATED, _TURN, _PARTNER, _PHASE, _COLUMN, _SHIFT = range(6)


@kernel
def _trait(conditions: Conditions, service: int, counter: int) -> float:
    return unit(keyed(keyed(conditions.seed, service), counter))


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
    phase = (episode / conditions.drift_period + _trait(conditions, service, _PHASE)) % 1.0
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
def observe_call(
    tables: Tables,
    conditions: Conditions,
    service: int,
    episode: int,
    load: int,
    streams: np.ndarray,
    env: int,
    qos: np.ndarray,
) -> float:
    """Write the QoS that one call observes, and return its reward. Scenarios have one problem: 0."""
    expected_qos(tables, conditions, 0, service, episode, qos)
    for attribute in range(len(qos)):
        value, low, high = qos[attribute], tables.low[0, attribute], tables.high[0, attribute]
        if attribute == conditions.replay_attribute:
            row, _, weight = _sources(tables, conditions, service, episode)
            group = _replayed_group(conditions, row, episode)
            start, stop = conditions.replay_start[group], conditions.replay_start[group + 1]
            measured = conditions.replay_values[start + below(streams, env, stop - start)]
            value += (1.0 - weight) * (measured - conditions.replay_mean.flat[group])
        elif conditions.noise:
            # Narrowed near the ends of the scale, since clipping would move the mean.
            reach = min(conditions.noise * (high - low), value - low, high - value)
            value += reach * (2.0 * uniform(streams, env) - 1.0)
        if conditions.congestion and tables.slope[0, attribute]:
            value = crowded(
                value, low if tables.slope[0, attribute] > 0 else high, conditions.congestion, load
            )
        qos[attribute] = value
    return reward_of(tables, 0, qos)
