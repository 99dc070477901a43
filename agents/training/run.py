"""`train`: any learner on any env, by the fastest loop that skips nothing."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from agents.tabular.encoding import playable
from agents.tabular.learner import Learner, TabularLearner
from agents.training import convergence
from agents.training.compiled_loop import CompiledLoop, can_compile
from agents.training.history import DISCOUNTED, INVOCATIONS, RETURNS, Evaluation, History
from agents.training.python_loop import PythonLoop
from servicezoo_core.adapters.base import Adapter
from servicezoo_core.checks import fits_memory, number, whole
from servicezoo_core.game import Policy
from servicezoo_core.io.progress import progress_bar
from servicezoo_core.streams import checked_seed

_UNLIMITED = 2**62


def _starting_point(learner: Learner, env: Any, seed: int | None) -> tuple[int | None, int]:
    """The env's seed and the first episode to play."""
    seed = None if seed is None else checked_seed(seed)
    position = learner.position if isinstance(learner, TabularLearner) else None
    if position is not None and seed in (None, position[0]):
        return position
    ours = getattr(env, "unwrapped", None)
    if seed is not None or not isinstance(ours, Adapter):
        return seed, 0
    if not ours.batch.seeded:
        return checked_seed(None), 0
    frame = ours.batch.world.frame
    # An episode that was reset and never stepped is still to be played.
    return int(frame.seed[0]), max(int(frame.episode[0]) + bool(frame.cycles[0]), 0)


def _check_learner(learner: Any, env: Any, evaluated: bool) -> None:
    if isinstance(learner, type) or not isinstance(learner, Learner):
        raise ValueError(f"a learner is an object with the methods act and observe, not {learner!r}")
    if evaluated and not hasattr(learner, "policy"):
        raise ValueError("to be evaluated, a learner needs a method policy(observations, infos)")
    if isinstance(learner, TabularLearner):
        learner.roster.require_same(env)
        learner.note_env(env)


def train(
    learner: Learner,
    env: Any,
    episodes: int,
    seed: int | None = None,
    evaluate: Callable[[Policy], Any] | None = None,
    eval_every: int | None = None,
    stop_on_convergence: bool = False,
    progress: bool | None = None,
    *,
    invocations: int | None = None,
    discount: float = 0.9,
) -> History:
    """Let `learner` play `episodes` more episodes of a PettingZoo or Gymnasium env.

    Args:
        seed: seeds the env. One of our learners that has trained before goes on with the next episode
            of that run, unless this is a different seed. Otherwise None takes the env as it stands.
        evaluate: called with the greedy policy every `eval_every` episodes, and at the end.
        stop_on_convergence: stop early, by the rule of `convergence_episode` on the discounted return.
        progress: whether to show a bar; by default, on a terminal.
        invocations: stop at the end of the episode that reaches this many.
        discount: of the recorded discounted return, which is thus comparable between learners.
    """
    episodes, discount = whole("episodes", episodes), number("discount", discount, 0.0, 1.0)
    if evaluate is not None and not callable(evaluate):
        raise ValueError(f"evaluate must be a function of a policy, not {evaluate!r}")
    if eval_every is not None and evaluate is None:
        raise ValueError("eval_every needs evaluate, a function of a policy")
    period = _UNLIMITED if eval_every is None else whole("eval_every", eval_every, 1)
    budget = _UNLIMITED if invocations is None else whole("invocations", invocations, 1)
    played = playable(env)
    _check_learner(learner, env, evaluate is not None)
    seed, first = _starting_point(learner, played, seed)
    loop: CompiledLoop | PythonLoop
    if isinstance(learner, TabularLearner) and can_compile(learner, env):
        loop = CompiledLoop(learner, env, discount)
    else:
        loop = PythonLoop(learner, played, discount)

    width = RETURNS + len(played.possible_agents)
    open_ended = stop_on_convergence or invocations is not None
    ledger = np.zeros((0, width))
    evaluations: list[Evaluation] = []
    checks = convergence.checks()
    next_check = next(checks) if stop_on_convergence else _UNLIMITED
    done, spent, seconds, converged, stopping = 0, 0, 0.0, False, False
    with progress_bar(episodes, progress) as show:
        while not stopping:
            if done == len(ledger):
                length = min(episodes, max(2 * done, 1024)) if open_ended else episodes
                fits_memory(f"the history of {length:,} episodes", length * width * 8, "Call train in parts.")
                ledger, old = np.zeros((length, width)), ledger
                ledger[:done] = old
            part = ledger[done : min(next_check, (done // period + 1) * period)]
            if len(part):
                began = time.perf_counter()
                _play(learner, loop, part, budget - spent, seed, first + done, _offset(show, done, loop))
                seconds += time.perf_counter() - began
                done, spent = done + loop.finished, spent + int(part[:, INVOCATIONS].sum())
                show(done)
            if done == next_check:
                converged, next_check = convergence.has_converged(ledger[:done, DISCOUNTED]), next(checks)
            stopping = converged or done == episodes or spent >= budget
            if evaluate is not None and (stopping or done % period == 0):
                evaluations.append(Evaluation(done, spent, evaluate(learner.policy)))  # type: ignore[attr-defined]
    is_compiled = isinstance(loop, CompiledLoop)
    return History(ledger[:done], list(played.possible_agents), evaluations, is_compiled, converged, seconds)


def _offset(show: Callable[[int], None], done: int, loop: CompiledLoop | PythonLoop) -> Callable[[], None]:
    return lambda: show(done + loop.finished)


def _play(
    learner: Learner,
    loop: CompiledLoop | PythonLoop,
    ledger: np.ndarray,
    invocations: int,
    seed: int | None,
    first: int,
    tick: Callable[[], None],
) -> None:
    """Run the loop, and leave one of our learners ready to go on, even after Ctrl-C."""
    if isinstance(learner, TabularLearner):
        learner.abandon_episode()
    try:
        loop.play(ledger, invocations, seed, first, tick)
    finally:
        if isinstance(learner, TabularLearner):
            learner.abandon_episode()
            learner.position = None if seed is None else (seed, first + loop.finished)
