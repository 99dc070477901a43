"""The rules of a round, compiled. Demands are counted in ticks: steps of `demand_resolution`.

On a grid, ticks are whole numbers, which floats add exactly.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from servicezoo_core.game import Rules, World
from servicezoo_core.jit import compiled, joining, kernel
from servicezoo_core.prices import adjusted_price
from servicezoo_core.streams import uniform

INDIVIDUAL, UTILITARIAN, EGALITARIAN, NASH = range(4)  # in the order of `market.REWARDS`
PRODUCT, MEAN, MIN, JOINT = range(4)  # `utilities.BUNDLES`, then a table over all prices and amounts
PRICE, AMOUNT = 0, 1


class Model(NamedTuple):
    """A market as tables. An axis is a resource's price or, after all of those, its amount in ticks."""

    supply: np.ndarray  # [resource] ticks
    tolerance: np.ndarray  # [resource] ticks
    price_step: np.ndarray  # [resource] change of price for each tick of excess
    max_price: np.ndarray  # [resource]
    price_scale: np.ndarray  # [resource] observed steps for each unit of price
    reward: int
    seats: np.ndarray  # [place] the client in each place: the agents first, then the fixed ones
    bundles: np.ndarray  # [action, resource] ticks; empty if continuous
    action_map: np.ndarray  # [2, resource] a continuous action's lowest value, and its ticks per unit
    fixed: np.ndarray  # [fixed client x resource, point] ticks, on a grid of prices
    fixed_shape: np.ndarray  # [resource] points
    fixed_scale: np.ndarray  # [resource] points for each unit of price
    form: np.ndarray  # [client] PRODUCT, MEAN, MIN or JOINT
    curves: np.ndarray  # [row, point] utility of one price or one amount
    curve_row: np.ndarray  # [client, resource, PRICE or AMOUNT]
    curve_scale: np.ndarray  # [resource, PRICE or AMOUNT] points for each unit
    joint: np.ndarray  # [row, point] utility on a grid over all axes
    joint_row: np.ndarray  # [client]
    joint_shape: np.ndarray  # [axis] points
    joint_scale: np.ndarray  # [axis] points for each unit


class State(NamedTuple):
    """The exact price, and a ring of the latest rounds, whose length is a power of two."""

    price: np.ndarray  # [env, resource]
    offered: np.ndarray  # [env, round, resource] the price at which the round's demands were made
    demands: np.ndarray  # [env, round, place, resource] ticks
    point: np.ndarray  # [env, 3 x resource] scratch: prices, one client's amounts, total demands


class Info(NamedTuple):
    price: np.ndarray  # [env, agent], or [env, agent, resource] with several
    utility: np.ndarray  # [env, agent]


# An array's rank is known when compiling, so a market of one resource gets code without those loops.
@kernel
def _count_resources(shown_price: np.ndarray) -> int:
    if shown_price.ndim == 2:
        return 1
    return shown_price.shape[2]


@kernel
def _show(shown_price: np.ndarray, env: int, agent: int, resource: int, price: float) -> None:
    if shown_price.ndim == 2:
        shown_price[env, agent] = price
    else:
        shown_price[env, agent, resource] = price


@kernel
def announce(world: World, env: int, resource: int, price: float) -> None:
    """Set a price. It is kept exact: rounded, a small excess would never move it."""
    world.state.price[env, resource] = price
    rounded = int(price * world.model.price_scale[resource] + 0.5)
    for agent in range(world.frame.reward.shape[1]):
        world.frame.observation[env, agent, resource] = rounded
        _show(world.info.price, env, agent, resource, price)


@kernel
def reset(world: World, env: int) -> None:
    for resource in range(_count_resources(world.info.price)):
        announce(world, env, resource, uniform(world.frame.streams, env) * world.model.max_price[resource])
    for agent in range(world.frame.reward.shape[1]):
        world.info.utility[env, agent] = 0.0


@kernel
def _interpolate(table: np.ndarray, shape: np.ndarray, scale: np.ndarray, point: np.ndarray) -> float:
    """A flattened grid's value at `point`: the weighted mean of the corners of its cell."""
    total = 0.0
    for corner in range(1 << len(shape)):
        weight, index = 1.0, 0
        for axis in range(len(shape)):
            position = min(point[axis] * scale[axis], shape[axis] - 1.0)
            below = min(int(position), shape[axis] - 2)
            upper = (corner >> axis) & 1
            weight *= position - below if upper else 1.0 - (position - below)
            index = index * shape[axis] + below + upper
        total += weight * table[index]
    return total


@kernel
def _curve(model: Model, client: int, resource: int, side: int, value: float) -> float:
    row, position = model.curve_row[client, resource, side], value * model.curve_scale[resource, side]
    below = int(position)  # rows are padded, so `below + 1` exists at the top of the range too
    low = model.curves[row, below]
    return low + (position - below) * (model.curves[row, below + 1] - low)


@kernel
def _utility(world: World, env: int, client: int) -> float:
    """A client's utility for the prices and amounts in `state.point`."""
    model, point, count = world.model, world.state.point, _count_resources(world.info.price)
    form = model.form[client]
    if form == JOINT:
        table = model.joint[model.joint_row[client]]
        return _interpolate(table, model.joint_shape, model.joint_scale, point[env])
    value = 0.0
    for resource in range(count):
        term = _curve(model, client, resource, PRICE, point[env, resource])  # U = U1(p) x U2(m)
        term *= _curve(model, client, resource, AMOUNT, point[env, count + resource])
        if resource == 0 or form == MEAN:
            value += term
        else:
            value = value * term if form == PRODUCT else min(value, term)
    return value / count if form == MEAN else value


@kernel
def _pay(world: World, env: int, slot: np.uint64) -> None:
    """Allocate and reward. No other round pays, so rewards stay at the zero that a reset gave them."""
    model, state, count = world.model, world.state, _count_resources(world.info.price)
    n_agents = world.frame.reward.shape[1]
    total, least, product = 0.0, np.inf, 1.0
    for place in range(n_agents if model.reward == INDIVIDUAL else len(model.seats)):
        client = model.seats[place]
        for resource in range(count):
            amount = state.demands[env, slot, place, resource]
            asked = state.point[env, 2 * count + resource]
            if asked > model.supply[resource]:  # within the tolerance, but more than there is
                amount *= model.supply[resource] / asked
            state.point[env, resource] = state.price[env, resource]
            state.point[env, count + resource] = amount
        utility = _utility(world, env, client)
        total, least, product = total + utility, min(least, utility), product * max(utility, 0.0)
        if place < n_agents:
            world.info.utility[env, place] = world.frame.reward[env, place] = utility
    if model.reward != INDIVIDUAL:
        welfare = total if model.reward == UTILITARIAN else least if model.reward == EGALITARIAN else product
        for agent in range(n_agents):
            world.frame.reward[env, agent] = welfare


@kernel
def _ticks_on_grid(world: World, actions: np.ndarray, env: int, place: int, resource: int) -> float:
    model, count, n_agents = world.model, _count_resources(world.info.price), actions.shape[1]
    if place < n_agents:
        return float(actions[env, place]) if count == 1 else model.bundles[actions[env, place], resource]
    cell = 0  # fixed clients answer the same rounded prices that agents see
    for axis in range(count):
        cell = cell * model.fixed_shape[axis] + world.frame.observation[env, 0, axis]
    return model.fixed[(place - n_agents) * count + resource, np.uint64(cell)]


@kernel
def _ticks_continuous(world: World, actions: np.ndarray, env: int, place: int, resource: int) -> float:
    model, count, n_agents = world.model, _count_resources(world.info.price), actions.shape[1]
    if place < n_agents:
        return (actions[env, place, resource] - model.action_map[0, resource]) * model.action_map[1, resource]
    table = model.fixed[(place - n_agents) * count + resource]
    return _interpolate(table, model.fixed_shape, model.fixed_scale, world.state.price[env])


def _rules(ticks_asked: Callable[..., float]) -> Rules:
    @kernel
    @joining(ticks_asked)
    def step(world: World, actions: np.ndarray, env: int) -> None:
        """Clear the market if every resource's demand meets its supply, and otherwise move the prices."""
        model, state, count = world.model, world.state, _count_resources(world.info.price)
        slot = np.uint64(world.frame.cycles[env] & (state.demands.shape[1] - 1))  # unsigned: no test for -1
        cleared = True
        for resource in range(count):
            asked = 0.0
            for place in range(len(model.seats)):
                ticks = ticks_asked(world, actions, env, place, resource)
                state.demands[env, slot, place, resource] = ticks
                asked += ticks
            cleared &= abs(asked - model.supply[resource]) <= model.tolerance[resource]
            state.offered[env, slot, resource] = state.price[env, resource]
            state.point[env, 2 * count + resource] = asked
        if cleared:
            world.frame.terminated[env] = True
            _pay(world, env, slot)
            return
        for resource in range(count):
            excess = state.point[env, 2 * count + resource] - model.supply[resource]
            price, highest = state.price[env, resource], model.max_price[resource]
            announce(world, env, resource, adjusted_price(price, model.price_step[resource], excess, highest))

    return Rules(reset, step)


ON_GRID = _rules(_ticks_on_grid)
CONTINUOUS = _rules(_ticks_continuous)


@compiled
def states(
    price: np.ndarray, demands: np.ndarray, cycles: np.ndarray, seats: np.ndarray, grid: np.ndarray
) -> np.ndarray:
    """[env, feature]: the prices, then each client's last demands, which are 0 before the first round.

    `grid` is [the highest demand and its ticks, resource].
    """
    n_envs, kept, _, count = demands.shape
    result = np.zeros((n_envs, (1 + len(seats)) * count), np.float32)
    for resource in range(count):
        top, ticks = grid[0, resource], grid[1, resource]
        for env in range(n_envs):
            result[env, resource] = price[env, resource]
        for place in range(len(seats)):
            column = np.uint64((1 + seats[place]) * count + resource)
            for env in range(n_envs):
                asked = demands[env, np.uint64((cycles[env] - 1) & (kept - 1)), place, resource]
                result[env, column] = min(asked * top / ticks, top) if cycles[env] else 0.0
    return result
