"""Training in one compiled loop over an env's rules and a learner's kernel."""

import functools
import inspect
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from agents.memory import AGENT_STEP, Advance, Memory, Timestep, is_full, stepper
from agents.primitives.records import filled
from agents.tabular.learner import TabularLearner
from agents.training.history import DISCOUNTED, INVOCATIONS, MESSAGES, RETURNS, STEPS
from agents.training.interface import Counts, Tick
from servicezoo_core.adapters.batch import Batch
from servicezoo_core.envs import ParallelEnv, is_plain
from servicezoo_core.game import OWN_DONE, OWN_REWARD, WAITING, Frame, Rules, World, clocked
from servicezoo_core.jit import compiled, joining, kernel, record

_SECONDS_PER_CALL = 0.05  # Compiled code ignores Ctrl-C, so it must return often.
_TALLY = record(
    episodes=np.int64, invocations=np.int64, steps=np.int64, discount=float, weight=float, started=bool
)


class Sources(NamedTuple):
    """Where the loop finds what the API would show beside `Frame`."""

    strides: np.ndarray  # [part] int64, of the learner's encoding
    own_reward: np.ndarray  # [1, agent]; the rewards, if info has none
    own_done: np.ndarray  # [1, agent], or [0, agent] if info has none
    waiting: np.ndarray  # likewise


def can_compile(learner: Any, env: Any) -> bool:
    """Whether the compiled loop would skip nothing that a user added, or that counts the env's steps."""
    return (
        is_plain(env)
        and Batch.watch is None
        and env.game.view == "index"
        and env.batch.discrete
        and env.render_mode != "human"
        and isinstance(learner, TabularLearner)
        and all(_is_ours(getattr(learner, name)) for name in ("act", "observe"))
        and learner.encoding.members[0].encoder.strides is not None
    )


def _is_ours(method: Any) -> bool:
    return getattr(getattr(method, "__code__", None), "co_filename", None) == inspect.getfile(TabularLearner)


@kernel
def _show(frame: Frame, sources: Sources, actions: np.ndarray, views: np.ndarray) -> None:
    for agent in range(len(views)):
        view, state = views[agent], 0
        view.tells_end = len(sources.own_done) > 0
        view.own_done = view.tells_end and sources.own_done[0, agent] != 0
        view.terminated, view.truncated = frame.terminated[0], frame.truncated[0]
        for part in range(len(sources.strides)):
            state += frame.observation[0, agent, part] * sources.strides[part]
        view.state = state if view.tells_end or not view.terminated else 0
        view.reward, view.own_reward = frame.reward[0, agent], sources.own_reward[0, agent]
        view.played = actions[0, agent] if frame.cycles[0] else -1
        view.mask_row = frame.mask_row[0, agent]


@functools.cache
def _loop(rules: Rules, advance: Advance) -> Callable[..., bool]:
    reset, step = clocked(rules)
    learn = stepper(advance)

    @compiled
    @joining(reset, step, learn)
    def run(
        world: World,
        actions: np.ndarray,
        sources: Sources,
        timestep: Timestep,
        ledger: np.ndarray,
        memory: Memory,
        tallies: np.ndarray,
        budget: Counts,
        max_steps: int,
    ) -> bool:
        """Returns whether the budget is spent. It can pause at any step."""
        frame, tally, clock = world.frame, tallies[0], memory.clock[0]
        env: Any = np.int64(0)  # a literal has a type of its own, for which the rules would compile again
        for _ in range(max_steps):
            if is_full(memory.used, memory.setup.limits):
                break
            episode = tally.episodes
            if frame.terminated[0] or frame.truncated[0]:
                reset(world, env)
                tally.weight = 1.0
            elif tally.started:
                invocations = 0
                for agent in range(len(memory.seats)):
                    actions[0, agent] = memory.seats[agent].action
                    waits = len(sources.waiting) > 0 and sources.waiting[0, agent]
                    invocations += not (timestep.agents[agent].own_done or waits)
                step(world, actions, env)
                for agent in range(len(memory.seats)):
                    ledger[episode, RETURNS + agent] += frame.reward[0, agent]
                    ledger[episode, DISCOUNTED] += tally.weight * frame.reward[0, agent]
                ledger[episode, STEPS] += 1
                ledger[episode, INVOCATIONS] += invocations
                tally.invocations += invocations
                tally.steps += 1
                tally.weight *= tally.discount
            tally.started = True
            _show(frame, sources, actions, timestep.agents)
            messages = clock.messages
            learn(memory, timestep)
            ledger[episode, MESSAGES] += clock.messages - messages
            if frame.terminated[0] or frame.truncated[0]:
                tally.episodes += 1
                spent = tally.invocations >= budget.invocations or tally.steps >= budget.steps
                if spent or tally.episodes == budget.episodes:
                    return True
        return False

    return run


class CompiledLoop:
    """Plays one of our envs with one of our learners, without returning to Python at each step."""

    cut_off = 0

    def __init__(self, learner: TabularLearner, env: Any, discount: float) -> None:
        self._learner, self._env, self._discount = learner, env, discount
        frame, info = env.batch.world.frame, env.batch.world.info
        strides: Any = learner.encoding.members[0].encoder.strides
        absent = np.zeros((0, len(env.game.agents)), bool)
        self._sources = Sources(
            strides,
            getattr(info, OWN_REWARD, frame.reward),
            getattr(info, OWN_DONE, absent),
            getattr(info, WAITING, absent),
        )
        views = np.zeros(len(env.game.agents), AGENT_STEP)
        views["present"] = True
        self._timestep = Timestep(views, frame.masks, np.zeros(len(frame.masks), np.uint64))
        self._run = _loop(env.game.rules, learner.advance)
        self._max_steps = 256
        self._tally = np.zeros(1, _TALLY)

    @property
    def finished(self) -> int:
        """The episodes that the last `play` finished, even if it was interrupted."""
        return int(self._tally["episodes"][0])

    def play(self, ledger: np.ndarray, budget: Counts, seed: Any, first: int, tick: Tick) -> None:
        """Write episodes from `first` on into `ledger`, until one of them ends with the budget spent."""
        learner, env, batch = self._learner, self._env, self._env.batch
        self._tally = filled(_TALLY, {"discount": self._discount, "weight": 1.0})
        env.reset(seed=seed, options={"episode": first})
        run = functools.partial(self._run, batch.world, batch.actions, self._sources, self._timestep, ledger)
        try:
            began = time.perf_counter()
            while not run(learner.memory, self._tally, budget, self._max_steps):
                if is_full(learner.memory.used, learner.memory.setup.limits):
                    learner.grow()
                elif time.perf_counter() - began < _SECONDS_PER_CALL:
                    self._max_steps = min(2 * self._max_steps, 2**19)
                else:
                    self._max_steps = max(self._max_steps // 2, 1)
                tick(*self._tally.item()[:3])
                began = time.perf_counter()
        finally:  # As after any episode, the env now needs a reset.
            if isinstance(env, ParallelEnv):
                env.agents = []
            else:
                env._running = False
