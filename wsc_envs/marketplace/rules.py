"""The rules of the marketplace, as kernels.

Each task's candidates are padded to one length. The last action abstains, and so does one that pads.
"""

import math
from typing import NamedTuple

import numpy as np

from servicezoo_core.game import Rules, World, draw_problem
from servicezoo_core.jit import kernel
from servicezoo_core.prices import adjusted_price

NONE = -1


class Model(NamedTuple):
    qos: np.ndarray  # [problem, task, candidate, attribute] as advertised; 1 is best
    capacity: np.ndarray  # [problem, task, candidate]
    delivery: np.ndarray  # [problem, task, candidate] the fraction of its advertised value that it delivers
    weights: np.ndarray  # [problem, client, attribute], none negative
    counts: np.ndarray  # [task] its candidates
    price_step: float
    rounds: int
    pays_welfare: bool


class State(NamedTuple):
    problem: np.ndarray  # [env] which problem of a pool
    price: np.ndarray  # [env, task, candidate]
    load: np.ndarray  # [env, task, candidate] its callers in the last round
    called: np.ndarray  # [env, client, task] the candidate called on the last visit, or NONE
    share: np.ndarray  # [env, client, task] the share that this call got


class Info(NamedTuple):
    own_reward: np.ndarray  # [env, client] its term of the team's reward, or else its reward
    value: np.ndarray  # [env, client] share x delivered value: its term of the round's welfare
    payment: np.ndarray  # [env, client] share x price
    task: np.ndarray  # [env, client] where it is now


@kernel
def advertised_value(model: Model, problem: int, client: int, task: int, candidate: int) -> float:
    """Eq. 3 of Wang et al. (2014), with the client's own weights."""
    value = 0.0
    for attribute in range(model.weights.shape[2]):
        value += model.weights[problem, client, attribute] * model.qos[problem, task, candidate, attribute]
    return value


@kernel
def reset(world: World, env: int) -> None:
    model, state, info, frame = world
    n_problems, n_tasks, n_candidates = model.capacity.shape
    state.problem[env] = draw_problem(frame, env, n_problems)
    for task in range(n_tasks):
        for candidate in range(n_candidates):
            state.price[env, task, candidate], state.load[env, task, candidate] = 0.0, 0
    for client in range(model.weights.shape[1]):
        for task in range(n_tasks):
            state.called[env, client, task], state.share[env, client, task] = NONE, 0.0
        info.own_reward[env, client] = info.value[env, client] = info.payment[env, client] = 0.0
        _place(world, env, client, client % n_tasks)


@kernel
def _place(world: World, env: int, client: int, task: int) -> None:
    world.frame.observation[env, client, 0] = task
    world.frame.mask_row[env, client] = task if len(world.frame.masks) > 1 else 0
    world.info.task[env, client] = task


@kernel
def step(world: World, actions: np.ndarray, env: int) -> None:
    model, state, info, frame = world
    problem, n_clients, (_, n_tasks, n_candidates) = (
        state.problem[env],
        actions.shape[1],
        model.capacity.shape,
    )
    for task in range(n_tasks):
        for candidate in range(n_candidates):
            state.load[env, task, candidate] = 0
    for client in range(n_clients):
        task, candidate = info.task[env, client], actions[env, client]
        if candidate < model.counts[task]:
            state.load[env, task, candidate] += 1

    welfare = 0.0
    for client in range(n_clients):
        task, candidate = info.task[env, client], actions[env, client]
        called, share, value, payment = NONE, 0.0, 0.0, 0.0
        if candidate < model.counts[task]:
            called = candidate
            share = min(model.capacity[problem, task, called] / state.load[env, task, called], 1.0)
            value = share * model.delivery[problem, task, called]
            value *= advertised_value(model, problem, client, task, called)
            payment = share * state.price[env, task, called]
        state.called[env, client, task], state.share[env, client, task] = called, share
        info.value[env, client], info.payment[env, client] = value, payment
        info.own_reward[env, client] = value if model.pays_welfare else value - payment
        welfare += value
        _place(world, env, client, task + 1 if task + 1 < n_tasks else 0)
    for client in range(n_clients):
        frame.reward[env, client] = welfare if model.pays_welfare else info.own_reward[env, client]

    for task in range(n_tasks):
        for candidate in range(n_candidates):
            excess = state.load[env, task, candidate] - model.capacity[problem, task, candidate]
            price = state.price[env, task, candidate]
            state.price[env, task, candidate] = adjusted_price(price, model.price_step, excess, math.inf)
    frame.terminated[env] = frame.cycles[env] + 1 >= model.rounds


RULES = Rules(reset, step)
