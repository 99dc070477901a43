"""What `PrioritizedSweeping` has seen each action lead to, with the old evidence fading."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from agents.algorithms.company import Groups, new_groups
from agents.algorithms.prioritized_sweeping.priority_queue import Queue, new_queue
from agents.memory import STATE_POOL
from agents.primitives.records import Zeros
from agents.tabular.layout import Layout
from servicezoo_core.jit import kernel, record

OUTCOME_POOL, LINK_POOL = 1, 2
END = -1
TUNING = record(
    planning=np.int64, optimism=float, curiosity=float, half_life=float, short_half_life=float, surprise=float
)
_STATE = record(
    value=float,
    novelty=float,  # 1 with an action still to try; less, the further off the nearest such state is
    link=np.int64,  # the head of the list of states that lead here
    crowding=float,  # what each other agent on the same action adds to the reward
    crowding_weight=float,
)
_CELL = record(
    weight=float,  # the number of trials, less what has faded
    episode=np.int64,  # of the last trial
    visit=np.int64,  # the state's visits at the last trial
    outcome=np.int32,  # the head of its list of outcomes
)
_OUTCOME = record(
    chance=float,
    reward=float,  # one of the next two
    long_mean=float,
    short_mean=float,
    short_weight=float,
    target=np.int32,
    older=np.int32,
)
_LINK = record(source=np.int32, older=np.int32)
_SCALE = record(
    rewards=np.int64,  # their number, mean and variance
    mean=float,
    variance=float,
    span=float,  # the largest distance of a reward from their mean, or from 0
    repeats=np.int64,  # the trials of actions tried before, from which the next three are learnt
    reward_noise=float,  # the variance of the reward, given the outcome
    value_noise=float,  # the variance of reward plus next value, given the action
    short_lead=float,  # by how much the short means have predicted better than the long ones
    credit=np.int64,  # the planning that may still be done, in actions looked at
)
_POOLED = 1000  # the trials over which the variances are averaged
_WARM_UP = 30  # the repeats before the noise is known well enough to call anything a change


class Scratch(NamedTuple):
    novelty: np.ndarray  # [action] float64, that to which each action of one state leads
    movers: Groups
    choosers: Groups


class WorldModel(NamedTuple):
    """Outcomes and links count from 1, so that 0 ends a list."""

    setup: np.ndarray  # [1] TUNING
    scale: np.ndarray  # [1] _SCALE
    states: np.ndarray  # [row] _STATE
    cells: np.ndarray  # [row, action] _CELL
    outcomes: np.ndarray  # [outcome] _OUTCOME
    links: np.ndarray  # [link] _LINK
    queue: Queue
    scratch: Scratch


def new_model(zeros: Zeros, capacities: Sequence[int], layout: Layout, setup: np.ndarray) -> WorldModel:
    n_rows, n_actions = capacities[STATE_POOL], layout.n_actions
    return WorldModel(
        setup=setup,
        scale=np.zeros(1, _SCALE),
        states=zeros(n_rows, _STATE),
        cells=zeros((n_rows, n_actions), _CELL),
        outcomes=zeros(capacities[OUTCOME_POOL] + 1, _OUTCOME),
        links=zeros(capacities[LINK_POOL] + 1, _LINK),
        queue=new_queue(zeros, n_rows),
        scratch=Scratch(
            zeros(n_actions, float), *(new_groups(zeros, layout.n_agents, n_actions) for _ in range(2))
        ),
    )


def model_ranges(model: WorldModel, used: np.ndarray) -> dict[str, tuple[Any, Any]]:
    """What a checkpoint may hold. Each item points to an earlier one, so every list ends."""
    last_row, positive = len(model.states) - 1, (0, 1e200)
    counts = (
        "cells.weight",
        "outcomes.short_weight",
        "cells.episode",
        "cells.visit",
        "states.crowding_weight",
        "queue.priority",
    )
    scales = "rewards", "variance", "span", "repeats", "reward_noise", "value_noise"
    return {
        **dict.fromkeys((*counts, *(f"scale.{name}" for name in scales)), positive),
        "scale.credit": (0, model.cells.shape[1]),
        "states.link": (0, used[LINK_POOL]),
        "cells.outcome": (0, used[OUTCOME_POOL]),
        "outcomes.chance": (0, 1),
        "outcomes.target": (END, last_row),
        "outcomes.older": (0, np.maximum(np.arange(len(model.outcomes)) - 1, 0)),
        "links.source": (0, last_row),
        "links.older": (0, np.maximum(np.arange(len(model.links)) - 1, 0)),
    }


@kernel
def value_of(model: WorldModel, row: int) -> float:
    return 0.0 if row == END else model.states[row].value


@kernel
def _link(model: WorldModel, used: np.ndarray, source: int, target: int) -> None:
    link = model.states[target].link
    while link and model.links[link].source != source:
        link = model.links[link].older
    if not link:
        used[LINK_POOL] += 1
        link = used[LINK_POOL]
        model.links[link].source, model.links[link].older = source, model.states[target].link
        model.states[target].link = link


@kernel
def _outcome(model: WorldModel, used: np.ndarray, row: int, cell: Any, target: int) -> int:
    """The cell's outcome that leads to `target`; a new one has the chance 0."""
    outcome = cell.outcome
    while outcome and model.outcomes[outcome].target != target:
        outcome = model.outcomes[outcome].older
    if outcome:
        return outcome
    used[OUTCOME_POOL] += 1
    new = model.outcomes[used[OUTCOME_POOL]]
    new.target, new.older, cell.outcome = target, cell.outcome, used[OUTCOME_POOL]
    if target != END and target != row:
        _link(model, used, row, target)
    return cell.outcome


@kernel
def _note_reward(scale: Any, reward: float) -> None:
    scale.rewards += 1  # Below, `mean` as an attribute would be NumPy's method when Python runs this.
    error = reward - scale["mean"]
    scale["mean"] += error / scale.rewards
    scale.variance += (error * (reward - scale["mean"]) - scale.variance) / scale.rewards
    scale.span = max(scale.span, abs(error), abs(reward))


@kernel
def _has_changed(model: WorldModel, cell: Any, seen: Any, reward: float, gamma: float) -> bool:
    """Learn the noise from a repeated trial, and tell whether its reward is too far off to be noise."""
    scale, error, outcome = model.scale[0], reward + gamma * value_of(model, seen.target), cell.outcome
    while outcome:
        one = model.outcomes[outcome]
        error -= one.chance * (one.reward + gamma * value_of(model, one.target))
        outcome = one.older
    scale.repeats += 1
    rate = 1 / min(scale.repeats, _POOLED)
    scale.value_noise += rate * (error * error * cell.weight / (cell.weight + 1) - scale.value_noise)
    if not seen.chance:
        return False
    trials = max(seen.chance * cell.weight, 1.0)
    squared = (reward - seen.reward) ** 2 * trials / (trials + 1)
    changed = squared > model.setup[0].surprise ** 2 * scale.reward_noise + 1e-18 * scale.span**2
    scale.reward_noise += rate * (squared - scale.reward_noise)
    if not changed:
        lead = (reward - seen.long_mean) ** 2 - (reward - seen.short_mean) ** 2
        scale.short_lead += rate * (lead - scale.short_lead)
    return changed and scale.repeats > _WARM_UP


@kernel
def _alone(state: Any, seen: Any, reward: float, company: int) -> float:
    """The reward had the agent been alone on its action, by a slope fitted for each state."""
    if company and seen.chance:
        state.crowding_weight = min(state.crowding_weight + company * company, _POOLED + company * company)
        state.crowding += company * (reward - seen.reward - company * state.crowding) / state.crowding_weight
    return reward - company * state.crowding


@kernel
def record_trial(
    model: WorldModel, used: np.ndarray, seat: Any, company: int, gamma: float, episode: int, visit: int
) -> None:
    """Add the agent's last transition to the model."""
    row, cell = seat.last_row, model.cells[seat.last_row, seat.last_action]
    index = _outcome(model, used, row, cell, seat.row if seat.choosing else END)
    seen = model.outcomes[index]
    reward = _alone(model.states[row], seen, seat.signal, company)
    _note_reward(model.scale[0], reward)
    age, tuning = max(episode - cell.episode, 0), model.setup[0]
    kept, fading = cell.weight * np.exp2(-age / tuning.half_life), np.exp2(-age / tuning.short_half_life)
    if cell.weight and _has_changed(model, cell, seen, reward, gamma):
        kept = fading = 0.0
    cell.weight, cell.episode, cell.visit = kept + 1, episode, visit
    seen.long_mean += (reward - seen.long_mean) / (seen.chance * kept + 1)
    seen.short_mean += (reward - seen.short_mean) / (seen.short_weight * fading + 1)
    # A short memory follows drift, and a long one averages noise. Trust the one that predicts better.
    seen.reward = seen.short_mean if model.scale[0].short_lead > 0 else seen.long_mean
    outcome = cell.outcome
    while outcome:
        one = model.outcomes[outcome]
        one.chance = (one.chance * kept + (outcome == index)) / cell.weight
        one.short_weight = one.short_weight * fading + (outcome == index)
        outcome = one.older
