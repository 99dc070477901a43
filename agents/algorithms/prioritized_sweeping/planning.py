"""Prioritized sweeping over a `WorldModel`: the state whose future changed most goes first."""

import math

import numpy as np

from agents.algorithms.prioritized_sweeping.priority_queue import most_urgent, set_priority
from agents.algorithms.prioritized_sweeping.world_model import END, WorldModel
from servicezoo_core.jit import compiled, kernel

_FADE = 0.9  # of novelty, with each step away from an untried action
_LEAST_NOVELTY = 1e-4
_PRECISION = 1e-6  # changes below this share of the rewards' span are not passed on
_LONGEST_WAIT = 1e6  # the steps that an action which never leaves its state is charged for, if gamma is 1


@kernel
def span_of(model: WorldModel) -> float:
    """The scale of the rewards, which is 1 until one has been seen."""
    return model.scale[0].span if model.scale[0].span else 1.0


@kernel
def raise_priority(model: WorldModel, row: int, change: float) -> None:
    if change > _PRECISION * span_of(model):
        set_priority(model.queue, row, model.queue.priority[row] + change)


@kernel
def set_value(model: WorldModel, row: int, value: float, novelty: float) -> None:
    """Set what a state is worth, and queue those that lead to it."""
    state = model.states[row]
    change = abs(value - state.value) + span_of(model) * abs(novelty - state.novelty)
    state.value, state.novelty = value, novelty
    link = state.link if change else 0
    while link:
        raise_priority(model, model.links[link].source, change)
        link = model.links[link].older


@kernel
def back_up(model: WorldModel, q: np.ndarray, legal: np.ndarray, row: int, gamma: float) -> None:
    """Work out the value of each action tried in one state, and so the state's."""
    best, novelty, old = -math.inf, 0.0, model.states[row].value
    for action in range(q.shape[1]):
        outcome = model.cells[row, action].outcome
        if not outcome:
            novelty = 1.0 if legal[row, action] else novelty
            continue
        value = ahead = stays = 0.0
        while outcome:
            one = model.outcomes[outcome]
            value += one.chance * one.reward
            if one.target == row:
                stays = one.chance
            elif one.target != END:
                value += one.chance * gamma * model.states[one.target].value
                ahead += one.chance * model.states[one.target].novelty
            outcome = one.older
        q[row, action], model.scratch.novelty[action] = value + stays * gamma * old, ahead
        if stays:  # Retrying until it leaves has a closed form, which saves sweeping the loop.
            value /= max(1 - gamma * stays, 1 / _LONGEST_WAIT)
        if legal[row, action]:
            best, novelty = max(best, value), max(novelty, _FADE * ahead)
    best = old if best == -math.inf else best
    if model.queue.priority[row]:
        set_priority(model.queue, row, 0.0)
    set_value(model, row, best, novelty if novelty > _LEAST_NOVELTY else 0.0)


@kernel
def sweep(model: WorldModel, q: np.ndarray, legal: np.ndarray, gamma: float, backups: int) -> None:
    for _ in range(backups):
        row = most_urgent(model.queue)
        if row < 0:
            break
        back_up(model, q, legal, row, gamma)


@compiled
def finish_planning(model: WorldModel, q: np.ndarray, legal: np.ndarray, gamma: float, backups: int) -> None:
    """Empty the queue, within `backups`, and bring all of `q` up to date."""
    sweep(model, q, legal, gamma, backups)
    for row in range(len(q)):
        back_up(model, q, legal, row, gamma)
