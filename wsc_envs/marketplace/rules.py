"""The rules of the marketplace, as kernels.

Services are listed task by task, with each task's candidates padded to one length.
The last action abstains, and so does one that pads.
"""

import math
from typing import NamedTuple

import numpy as np

from servicezoo_core.game import Rules, World, draw_problem
from servicezoo_core.jit import kernel
from servicezoo_core.prices import adjusted_price

NONE = -1


class Model(NamedTuple):
    qos: np.ndarray  # [problem, service, attribute] as advertised; 1 is best
    capacity: np.ndarray  # [problem, service]
    delivery: np.ndarray  # [problem, service] the fraction of its advertised value that it delivers
    weights: np.ndarray  # [problem, client, attribute], none negative
    counts: np.ndarray  # [task] its candidates
    price_step: float
    rounds: int
    pays_welfare: bool


class State(NamedTuple):
    problem: np.ndarray  # [env] which problem of a pool
    price: np.ndarray  # [env, service]
    load: np.ndarray  # [env, service] its callers in the last round
    called: np.ndarray  # [env, task, client] the candidate called on the last visit, or NONE
    share: np.ndarray  # [env, task, client] the share that this call got


class Info(NamedTuple):
    own_reward: np.ndarray  # [env, client] its term of the team's reward, or else its reward
    value: np.ndarray  # [env, client] share x delivered value: its term of the round's welfare
    payment: np.ndarray  # [env, client] share x price
    task: np.ndarray  # [env, client] where it is now


@kernel
def advertised_value(weights: np.ndarray, qos: np.ndarray, n_attributes: int) -> float:
    """Eq. 3 of Wang et al. (2014), with a client's own weights."""
    value = 0.0
    for attribute in range(n_attributes):
        value += weights[attribute] * qos[attribute]
    return value


@kernel
def _place_clients(world: World, env: int, played: int) -> None:
    """Client i is at task (i + round) mod K."""
    frame, n_tasks = world.frame, len(world.model.counts)
    task, tasks, observation = played % n_tasks, world.info.task[env], frame.observation[env]
    for client in range(len(tasks)):
        tasks[client] = observation[client, 0] = task
        task = task + 1 if task + 1 < n_tasks else 0
    for client in range(len(tasks) if len(frame.masks) > 1 else 0):
        frame.mask_row[env, client] = tasks[client]


@kernel
def reset(world: World, env: int) -> None:
    model, state, info, frame = world
    state.problem[env] = draw_problem(frame, env, len(model.weights))
    for service in range(state.price.shape[1]):
        state.price[env, service], state.load[env, service] = 0.0, 0
    for client in range(model.weights.shape[1]):
        info.own_reward[env, client] = info.value[env, client] = info.payment[env, client] = 0.0
        for task in range(len(model.counts)):
            state.called[env, task, client], state.share[env, task, client] = NONE, 0.0
    _place_clients(world, env, 0)


@kernel
def _serve(world: World, actions: np.ndarray, env: int, group: int) -> float:
    """Serve the clients who are at one task, and return their welfare."""
    model, state, info, _ = world
    # `max` and `uint64` tell the compiler that no index counts from the end.
    problem, task, n_tasks = max(state.problem[env], 0), max(info.task[env, group], 0), len(model.counts)
    first, count, n_clients = task * (state.price.shape[1] // n_tasks), model.counts[task], len(actions)
    load, price, capacity = state.load[env, first:], state.price[env, first:], model.capacity[problem, first:]
    qos, delivery, weights = (
        model.qos[problem, first:],
        model.delivery[problem, first:],
        model.weights[problem],
    )
    called, shares = state.called[env, task], state.share[env, task]
    values, payments = info.value[env], info.payment[env]
    for number in range(group, n_clients, n_tasks):
        candidate = np.uint64(actions[np.uint64(number)])
        if candidate < np.uint64(count):
            load[candidate] += 1
    welfare = 0.0
    for number in range(group, n_clients, n_tasks):
        client = np.uint64(number)
        candidate = np.uint64(actions[client])
        call, share, value, payment = NONE, 0.0, 0.0, 0.0
        if candidate < np.uint64(count):
            call, share = actions[client], min(capacity[candidate] / load[candidate], 1.0)
            value = (
                share * delivery[candidate] * advertised_value(weights[client], qos[candidate], qos.shape[1])
            )
            payment = share * price[candidate]
        called[client], shares[client], values[client], payments[client] = call, share, value, payment
        welfare += value
    return welfare


@kernel
def step(world: World, actions: np.ndarray, env: int) -> None:
    model, state, info, frame = world
    load, price, capacity = state.load[env], state.price[env], model.capacity[state.problem[env]]
    n_clients, welfare = actions.shape[1], 0.0
    for service in range(len(load)):
        load[service] = 0
    for group in range(min(len(model.counts), n_clients)):
        welfare += _serve(world, actions[env], env, group)
    values, payments, own, rewards = (
        info.value[env],
        info.payment[env],
        info.own_reward[env],
        frame.reward[env],
    )
    for client in range(n_clients):
        own[client] = values[client] if model.pays_welfare else values[client] - payments[client]
        rewards[client] = welfare if model.pays_welfare else own[client]
    for service in range(len(load)):
        excess = load[service] - capacity[service]
        price[service] = adjusted_price(price[service], model.price_step, excess, math.inf)
    _place_clients(world, env, frame.cycles[env] + 1)
    frame.terminated[env] = frame.cycles[env] + 1 >= model.rounds


RULES = Rules(reset, step)
