"""Training in one compiled loop over an env's rules and a learner's kernel."""

import functools
import inspect
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from agents.memory import VIEW, Advance, Memory, Sight, is_full, stepper
from agents.tabular.learner import TabularLearner
from agents.tabular.records import filled, record
from agents.training.history import DISCOUNTED, INVOCATIONS, MESSAGES, RETURNS, STEPS
from servicezoo_core.envs import ParallelEnv, SingleEnv
from servicezoo_core.game import Frame, Rules, World, clocked
from servicezoo_core.jit import compiled, joining, kernel

_SECONDS_PER_CALL = 0.05  # Compiled code ignores Ctrl-C, so it must return often.
_TALLY = record(episodes=np.int64, invocations=np.int64, discount=float, weight=float, started=bool)


class Tap(NamedTuple):
    """Where the loop finds what the API would show beside `Frame`."""

    strides: np.ndarray  # [part] int64, of the learner's encoding
    own_reward: np.ndarray  # [1, agent]; the rewards, if info has none
    own_done: np.ndarray  # [1, agent], or [0, agent] if info has none
    waiting: np.ndarray  # likewise


def _is_unchanged(instance: Any, owner: type, methods: tuple[str, ...]) -> bool:
    """Whether these methods are still the ones written in `owner`'s file."""
    codes = [getattr(getattr(instance, name), "__code__", None) for name in methods]
    return all(code is not None and code.co_filename == inspect.getfile(owner) for code in codes)


def can_compile(learner: Any, env: Any) -> bool:
    """Whether the compiled loop would skip nothing that a user added."""
    return (
        type(env) in (ParallelEnv, SingleEnv)
        and _is_unchanged(env, ParallelEnv, ("reset", "step"))
        and env.game.view == "index"
        and env.batch.discrete
        and env.render_mode != "human"
        and isinstance(learner, TabularLearner)
        and _is_unchanged(learner, TabularLearner, ("act", "observe"))
        and learner.roster.members[0].encoder.strides is not None
    )


@kernel
def _show(frame: Frame, tap: Tap, actions: np.ndarray, views: np.ndarray) -> None:
    for agent in range(len(views)):
        view, state = views[agent], 0
        view.tells_end = len(tap.own_done) > 0
        view.own_done = view.tells_end and tap.own_done[0, agent] != 0
        view.terminated, view.truncated = frame.terminated[0], frame.truncated[0]
        for part in range(len(tap.strides)):
            state += frame.observation[0, agent, part] * tap.strides[part]
        view.state = state if view.tells_end or not view.terminated else 0
        view.reward, view.own_reward = frame.reward[0, agent], tap.own_reward[0, agent]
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
        tap: Tap,
        sight: Sight,
        ledger: np.ndarray,
        memory: Memory,
        tallies: np.ndarray,
        max_steps: int,
    ) -> bool:
        """Returns whether the ledger is full or the invocations are spent. It can pause at any step."""
        frame, tally, clock = world.frame, tallies[0], memory.clock[0]
        for _ in range(max_steps):
            if is_full(memory.used, memory.setup.limits):
                break
            episode = tally.episodes
            if frame.terminated[0] or frame.truncated[0]:
                reset(world, 0)
                tally.weight = 1.0
            elif tally.started:
                invocations = 0
                for agent in range(len(memory.seats)):
                    actions[0, agent] = memory.seats[agent].action
                    waits = len(tap.waiting) > 0 and tap.waiting[0, agent]
                    invocations += not (sight.views[agent].own_done or waits)
                step(world, actions, 0)
                for agent in range(len(memory.seats)):
                    ledger[episode, RETURNS + agent] += frame.reward[0, agent]
                    ledger[episode, DISCOUNTED] += tally.weight * frame.reward[0, agent]
                ledger[episode, STEPS] += 1
                ledger[episode, INVOCATIONS] += invocations
                tally.invocations -= invocations
                tally.weight *= tally.discount
            tally.started = True
            _show(frame, tap, actions, sight.views)
            messages = clock.messages
            learn(memory, sight)
            ledger[episode, MESSAGES] += clock.messages - messages
            if frame.terminated[0] or frame.truncated[0]:
                tally.episodes += 1
                if tally.episodes == len(ledger) or tally.invocations <= 0:
                    return True
        return False

    return run


class CompiledLoop:
    def __init__(self, learner: TabularLearner, env: Any, discount: float) -> None:
        self._learner, self._env, self._discount = learner, env, discount
        frame, info = env.batch.world.frame, env.batch.world.info
        strides: Any = learner.roster.members[0].encoder.strides
        absent = np.zeros((0, len(env.game.agents)), bool)
        self._tap = Tap(
            strides,
            getattr(info, "own_reward", frame.reward),
            getattr(info, "own_done", absent),
            getattr(info, "waiting", absent),
        )
        views = np.zeros(len(env.game.agents), VIEW)
        views["present"] = True
        self._sight = Sight(views, frame.masks, np.zeros(len(frame.masks), np.uint64))
        self._run = _loop(env.game.rules, learner.advance)
        self._max_steps = 256
        self._tally = np.zeros(1, _TALLY)

    @property
    def finished(self) -> int:
        """The episodes that the last `play` finished, even if it was interrupted."""
        return int(self._tally["episodes"][0])

    def play(
        self, ledger: np.ndarray, invocations: int, seed: Any, first: int, tick: Callable[[], None]
    ) -> None:
        """Fill `ledger` with episodes from `first` on, unless `invocations` run out sooner."""
        learner, env, batch = self._learner, self._env, self._env.batch
        self._tally = filled(_TALLY, {"invocations": invocations, "discount": self._discount, "weight": 1.0})
        env.reset(seed=seed, options={"episode": first})
        run = functools.partial(self._run, batch.world, batch.actions, self._tap, self._sight, ledger)
        try:
            began = time.perf_counter()
            while not run(learner.memory, self._tally, self._max_steps):
                if is_full(learner.memory.used, learner.memory.setup.limits):
                    learner.grow()
                elif time.perf_counter() - began < _SECONDS_PER_CALL:
                    self._max_steps = min(2 * self._max_steps, 2**19)
                else:
                    self._max_steps = max(self._max_steps // 2, 1)
                tick()
                began = time.perf_counter()
        finally:  # As after any episode, the env now needs a reset.
            if isinstance(env, ParallelEnv):
                env.agents = []
            else:
                env._running = False
