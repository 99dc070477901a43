"""Any policy's quality against the optimum."""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import numpy as np

from servicezoo_core.adapters.parallel import actions_of, rehearsal
from servicezoo_core.adapters.vector import TeamVectorEnv
from servicezoo_core.checks import whole
from servicezoo_core.game import Policy
from servicezoo_core.io.display import html_table
from servicezoo_core.scores import deviation, standard_error
from servicezoo_core.streams import checked_seed
from wsc_envs.graphs.composition import Composition
from wsc_envs.graphs.conditions import crowded
from wsc_envs.graphs.game import CompositionGame
from wsc_envs.graphs.planning import GREEDY, RANDOM, Moment, moment_of
from wsc_envs.graphs.problem import Problem
from wsc_envs.graphs.rules import CYCLES_PER_STEP, NONE, worst_quality
from wsc_envs.graphs.solver import solve_moment

BASELINE_SAMPLES = 1024


@dataclasses.dataclass(frozen=True)
class Score:
    """What `evaluate` measured.

    Attributes:
        quality: The expected, undiscounted sum of rewards along the walk from the initial node.
        stderr: Its standard error: 0 if the walks on each problem agreed, NaN from one walk on each.
        optimum: The best possible quality in `episode`; an upper bound on it unless `exact`.
        deviation: (optimum - quality) / |optimum|.
        completed: Whether every walk reached a terminal node. One that did not scores the worst possible.
        composition: The services of the first walk, by name.
        shift: What was taken off every reward.
    """

    quality: float
    stderr: float
    optimum: float
    deviation: float
    exact: bool
    completed: bool
    composition: Composition
    episode: int
    shift: float
    _game: CompositionGame = dataclasses.field(repr=False, compare=False)

    @property
    def qos(self) -> dict[str, float]:
        """The composition's end-to-end QoS."""
        return self.composition.qos

    @functools.cached_property
    def random(self) -> float:
        """The quality of choosing uniformly among the legal services."""
        return _baseline(self._game, self.episode, RANDOM)

    @functools.cached_property
    def greedy(self) -> float:
        """The quality of always taking the best immediate reward."""
        return _baseline(self._game, self.episode, GREEDY)

    def table(self, name: str = "policy") -> tuple[list[str], list[list[Any]]]:
        """A header, and a row each for the optimum, the policy and the two baselines."""
        qualities = {"optimum" if self.exact else "upper bound": self.optimum, name: self.quality}
        qualities |= {"best immediate reward": self.greedy, "random": self.random}
        rows = [[label, value, f"{deviation(value, self.optimum):.2%}"] for label, value in qualities.items()]
        return ["", "quality", "deviation"], rows

    def _repr_html_(self) -> str:
        return html_table("Score", *self.table()) + self.composition._repr_html_()


def _baseline(game: CompositionGame, episode: int, rule: int) -> float:
    """Exact by dynamic programming, except under congestion, where it is a mean over sampled episodes."""
    moments = [moment_of(problem, episode) for problem in game.problems]
    plans = [moment.plan(rule) for moment in moments]
    if not game.model.conditions.congestion:
        starts = [problem.graph.initial for problem in game.problems]
        return float(np.mean([plan.values[start] for plan, start in zip(plans, starts, strict=True)]))
    envs = TeamVectorEnv(
        CompositionGame(game.problem, len(game.agents), reward="composition"), BASELINE_SAMPLES
    )
    nodes, _ = envs.reset(seed=0, options={"episode": episode})
    mask = moments[0].mask
    legal_first, n_legal = np.argsort(-mask, axis=1, kind="stable"), mask.sum(axis=1)
    rng, running, total = np.random.default_rng(0), np.ones(BASELINE_SAMPLES, bool), 0.0
    while running.any():
        actions = (
            plans[0].actions[nodes] if rule == GREEDY else legal_first[nodes, rng.integers(n_legal[nodes])]
        )
        nodes, rewards, terminated, truncated, _ = envs.step(actions)
        total += rewards[running, 0].sum()
        running &= ~(terminated | truncated)[:, 0]
    return float(total) / BASELINE_SAMPLES


class _Walk(NamedTuple):
    earned: float  # the rewards received, or the worst possible if unfinished
    expected: float  # the best value less each choice's regret: the same mean as `earned`, without the luck
    completed: bool
    composition: Composition


def _regret(problem: Problem, moment: Moment, node: int, service: int, illegal: bool, load: int) -> float:
    lowest = problem.reward_range[0]
    if illegal:
        legal = problem.graph.first[node] + np.flatnonzero(moment.mask[node])
        return float(np.mean([moment.regret(node, stand_in, lowest) for stand_in in legal]))
    return moment.regret(
        node, service, crowded(moment.reward[service], lowest, problem.scenario.congestion, load)
    )


def _walk(policy: Policy, env: Any, index: int, moment: Moment, seed: int, episode: int) -> _Walk:
    core = env.unwrapped
    problem, (_, state, info, frame) = core.game.problems[index], core.batch.world
    n_walkers = len(core.game.agents) if problem.scenario.congestion else 1
    state.scored[0] = index
    observations, infos = env.reset(seed=seed, options={"episode": episode})
    if (frame.episode[0], frame.seed[0]) != (episode, seed):
        raise ValueError("a wrapper around this env drops reset's seed or options, which evaluation needs")
    earned, regret, nodes, services = 0.0, 0.0, [problem.graph.initial], []
    while env.agents:
        before, cycles = state.node[0].tolist(), int(frame.cycles[0])
        observations, _, _, _, infos = env.step(actions_of(policy, observations, infos))
        if frame.cycles[0] != cycles + 1:
            raise ValueError("evaluation needs one step of the env for each step of its wrappers")
        invoked = state.invoked[0].tolist()
        for agent, service in enumerate(invoked[:n_walkers]):
            if service != NONE:
                earned += info.own_reward[0, agent]
                regret += _regret(
                    problem, moment, before[agent], service, info.illegal[0, agent], invoked.count(service)
                )
        if invoked[0] != NONE and not info.failed[0, 0]:
            services.append(invoked[0])
            nodes.append(int(state.node[0, 0]))
    composition = Composition(problem, tuple(services), tuple(nodes), episode)
    values = moment.best.values
    earned, expected = earned / n_walkers, values[problem.graph.initial] - regret / n_walkers
    if frame.terminated[0]:
        return _Walk(earned, expected, True, composition)
    worst = float(worst_quality(problem.tables, problem.conditions, 0, core.max_cycles))
    luck = earned + values[state.node[0, :n_walkers]].mean() - expected
    return _Walk(worst, worst - luck, False, composition)


def evaluate(
    policy: Policy, env: Any, *, episode: int | None = None, samples: int = 32, seed: int = 0
) -> Score:
    """Score `policy(observations, infos) -> actions` on a copy of `env`, which does not move.

    It follows the agent that starts on the initial node all the way to a terminal one, while its
    teammates play. Under congestion it takes the mean over all agents, and on a pool over all problems.

    Args:
        episode: The moment of the problem's clock; by default, where the env's stands.
        samples: The number of walks, rounded up to a whole number for each problem of a pool.
        seed: Seeds the walks.
    """
    env = rehearsal(env)
    game = env.unwrapped.game
    episode = env.unwrapped.episode if episode is None else whole("episode", episode, 0, 2**40)
    repeats = math.ceil(whole("samples", samples, 1, 10**7) / len(game.problems))
    seeds = np.random.default_rng(checked_seed(seed)).integers(2**62, size=(len(game.problems), repeats))
    solutions, walks = [], []
    for index, problem in enumerate(game.problems):
        moment = moment_of(problem, episode)
        solutions.append(solve_moment(problem, moment, episode, len(game.agents)))
        walks += [_walk(policy, env, index, moment, one, episode) for one in seeds[index].tolist()]
    # The solver assumes that there is time to finish. Where there may not be, walks count as they fell.
    patience = CYCLES_PER_STEP if game.problems[0].scenario.failures else 1
    hurried = env.unwrapped.max_cycles < patience * game.model.tables.longest.max()
    optima = np.array([solution.quality for solution in solutions])
    qualities = np.reshape([walk.earned if hurried else walk.expected for walk in walks], seeds.shape)
    optimum = float(optima.mean())
    quality = optimum - float((optima[:, None] - qualities).mean())
    return Score(
        quality=quality,
        stderr=standard_error(qualities),
        optimum=optimum,
        deviation=deviation(quality, optimum),
        exact=solutions[0].exact and not hurried,
        completed=all(walk.completed for walk in walks),
        composition=walks[0].composition,
        episode=episode,
        shift=game.problems[0].shift,
        _game=game,
    )
