"""A policy's walks, each scored as the optimum less the expected regret of its choices.

That has the same mean as the sum of rewards, but luck in transitions, noise and failures cancels.
"""

import copy
from typing import Any, NamedTuple

import numpy as np

from servicezoo_core.game import Policy, World
from servicezoo_core.jit import Bound, kernel
from servicezoo_core.playing import Episodes, game_of, play
from wsc_envs.graphs.composition import Composition, team_paths
from wsc_envs.graphs.game import CompositionGame
from wsc_envs.graphs.model.conditions import (
    crowded,
    expected_qos,
    failure_reward,
    mask_period,
    reward_of,
    success_chance,
)
from wsc_envs.graphs.planning import Moment, Plan, attempt_gain
from wsc_envs.graphs.policies import PlanPolicy
from wsc_envs.graphs.rules import NONE, load_of, worst_quality


def plans_of(game: CompositionGame, episode: int, rule: int | None = None) -> list[Plan]:
    """For each problem of the game, the plan of a `rule`, or the team's optimum. The latest are kept."""
    (tables, conditions, _), n_problems = game.model, len(game.problems)
    moving = game.scenario.replaces_qos and not game.scenario.is_stationary
    when = episode if moving else mask_period(conditions, episode)
    if game.memo.get(("plans", rule), [None])[0] != when:
        masks = game.masks.reshape(n_problems, conditions.mask_periods, -1, game.masks.shape[1])
        moments = (Moment(tables, conditions, masks[index], episode, index) for index in range(n_problems))
        plans = [one.optimum(len(game.agents)) if rule is None else one.plan(rule) for one in moments]
        game.memo["plans", rule] = when, plans
    return game.memo["plans", rule][1]


class _Ledger(NamedTuple):
    values: np.ndarray  # [problem, node] a lone agent's optimal values
    row: np.ndarray  # [env] the walk that it plays, or NONE once that has ended
    node: np.ndarray  # [env, walker] where each stood before the step
    earned: np.ndarray  # [walk] summed over the walkers
    regret: np.ndarray  # [walk] likewise
    qos: np.ndarray  # [attribute] scratch


@kernel
def _regret(world: World, ledger: _Ledger, env: int, node: int, service: int, reward: float) -> float:
    """How much one attempt loses against optimal play, on average, if success earns `reward`."""
    (tables, conditions, _), problem = world.model, world.state.problem[env]
    chance = success_chance(tables, conditions, problem, service, world.frame.episode[env])
    failure, values = failure_reward(tables, conditions, problem), ledger.values[problem]
    # In this form it is exactly 0 for the optimal service.
    gain = attempt_gain(tables, problem, service, reward, chance, failure, values)
    return chance * (values[node] - gain / chance)


@kernel
def _choice_regret(world: World, ledger: _Ledger, env: int, agent: int) -> float:
    (tables, conditions, _), state, frame = world.model, world.state, world.frame
    problem, node, service = state.problem[env], ledger.node[env, agent], state.invoked[env, agent]
    lowest, episode = tables.lowest[problem], frame.episode[env]
    if world.info.illegal[env, agent]:  # any legal service may have stood in
        mask = frame.masks[frame.mask_row[env, agent] - state.node[env, agent] + node]
        total, n_legal = 0.0, 0
        for action in range(len(mask)):
            if mask[action]:
                total += _regret(world, ledger, env, node, tables.first[problem, node] + action, lowest)
                n_legal += 1
        return total / n_legal
    expected_qos(tables, conditions, problem, service, episode, ledger.qos)
    reward = reward_of(tables, problem, ledger.qos)
    if conditions.congestion:
        reward = crowded(reward, lowest, conditions.congestion, load_of(state, env, service))
    return _regret(world, ledger, env, node, service, reward)


@kernel
def _record(world: World, ledger: _Ledger) -> None:
    """Enter the step, or the reset, that each env has just made."""
    for env in range(len(ledger.row)):
        row = ledger.row[env]
        for agent in range(ledger.node.shape[1] if row != NONE else 0):
            if world.state.invoked[env, agent] != NONE:
                ledger.earned[row] += world.info.own_reward[env, agent]
                ledger.regret[row] += _choice_regret(world, ledger, env, agent)
            ledger.node[env, agent] = world.state.node[env, agent]


class Walks(NamedTuple):
    qualities: np.ndarray  # [walk]
    completed: bool
    paths: tuple[Composition, ...]  # of the first walk: agent 0's, or under congestion everyone's


def _informed(policy: Policy, game: CompositionGame) -> Policy:
    """A copy of a solver's policy that can be told the agents' nodes, whatever a wrapper shows of them."""
    if not isinstance(policy, PlanPolicy):
        return policy
    if policy.plans.shape[::2] != game.model.tables.counts.shape:
        raise ValueError(f"this policy was made for another problem than that of {game!r}")
    return copy.copy(policy)


def walk(policy: Policy, env: Any, episodes: Episodes) -> Walks:
    """Play `episodes`, which are all of one moment of the clock."""
    game, episode = game_of(env), int(episodes.clock[0])
    (tables, conditions, _), policy = game.model, _informed(policy, game)
    n_walkers = len(game.agents) if conditions.congestion else 1
    values = np.array([plan.values for plan in plans_of(game, episode)])
    earned, regret, forfeit = np.zeros((3, len(episodes.seeds)))
    completed, world, calls, nodes = True, None, [], []
    for turn in play(policy, env, episodes):
        state, n_envs = turn.world.state, len(turn.world.frame.cycles)
        if turn.world is not world:
            world, scratch = turn.world, np.empty(tables.low.shape[1])
            stood = np.zeros((n_envs, n_walkers), np.int64)
            ledger = _Ledger(values, np.full(n_envs, NONE), stood, earned, regret, scratch)
            record = Bound(world, ledger).bind(_record)
            if isinstance(policy, PlanPolicy):
                policy.told = state
        if not turn.stepped:
            ledger.row[turn.envs] = turn.episodes
        record()
        if turn.episodes[0] == 0:
            calls.append(state.invoked[0, :n_walkers].tolist())
            nodes.append(state.node[0, :n_walkers].tolist())
        for index in turn.envs[turn.ended].tolist():
            row, problem = ledger.row[index], state.problem[index]
            ledger.row[index] = NONE
            if not world.frame.terminated[index]:
                # It gets the worst quality, and never more than if it went on optimally from here.
                prospect = earned[row] / n_walkers + values[problem, ledger.node[index]].mean()
                worst = worst_quality(tables, conditions, problem, game.max_cycles)
                completed, forfeit[row] = False, max(prospect - worst, 0.0)
    qualities = values[episodes.problems, tables.initial[episodes.problems]] - regret / n_walkers - forfeit
    calls, nodes = np.transpose(calls[1:]).tolist(), np.transpose(nodes).tolist()  # by agent
    return Walks(qualities, completed, team_paths(game.problems[episodes.problems[0]], calls, nodes, episode))
