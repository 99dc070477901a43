"""`train`: any learner on any env, by the fastest loop that skips nothing."""

import contextlib
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from agents.adapters.conventions import our_core, playable
from agents.tabular.learner import TabularLearner
from agents.training import convergence
from agents.training.compiled_loop import CompiledLoop, can_compile
from agents.training.history import DISCOUNTED, INVOCATIONS, RETURNS, STEPS, Evaluation, History
from agents.training.interface import UNLIMITED, Counts, Learner, Tick, dated
from agents.training.python_loop import PythonLoop
from agents.training.team import Team, wants_state
from servicezoo_core.adapters.parallel import SoloEnv
from servicezoo_core.checks import fits_memory, number, whole
from servicezoo_core.game import Policy
from servicezoo_core.io.progress import progress_bar
from servicezoo_core.streams import checked_seed


def _tabular(learner: Any) -> list[TabularLearner]:
    """Those of our learners that `learner` is, or holds."""
    members = learner.learners if isinstance(learner, Team) else [learner]
    return [member for member in members if isinstance(member, TabularLearner)]


def _starting_point(ours: list[TabularLearner], env: Any, seed: int | None) -> tuple[int | None, int]:
    """The env's seed and the first episode to play."""
    seed = None if seed is None else checked_seed(seed)
    positions = [one.position for one in ours if one.position and seed in (None, one.position[0])]
    if positions:
        return max(positions, key=lambda position: position[1])
    core = our_core(env)
    if seed is not None or core is None:
        return seed, 0
    if not core.batch.seeded:
        return checked_seed(None), 0
    frame = core.batch.world.frame
    # An episode that was reset and never stepped is still to be played.
    return int(frame.seed[0]), max(int(frame.episode[0]) + bool(frame.cycles[0]), 0)


class _Run:
    """A learner on an env, played in stretches between which `train` looks at the results."""

    def __init__(
        self, learner: Any, env: Any, seed: int | None, discount: float, max_steps: int | None
    ) -> None:
        self._learner, self._ours, self._has_clock = learner, _tabular(learner), our_core(env) is not None
        for one in self._ours:
            one.attach(env)
        self._seed, self._next = _starting_point(self._ours, env, seed)
        self.episode: int | None = None  # the last of the env's clock that was played
        bare = env.env if type(env) is SoloEnv else env
        self.loop: CompiledLoop | PythonLoop
        if max_steps is None and can_compile(learner, bare):
            self.loop = CompiledLoop(learner, bare, discount)
        else:
            plain_rewards = self._has_clock and any(one.reads_own_reward for one in self._ours)
            self.loop = PythonLoop(learner, env, discount, max_steps, wants_state(learner), plain_rewards)

    def play(self, ledger: np.ndarray, budget: Counts, tick: Tick) -> Counts:
        """Run the loop, and leave our learners ready to go on, even after Ctrl-C."""
        stateful: list[Any] = [*self._ours, self._learner] if isinstance(self._learner, Team) else self._ours
        for one in stateful:
            one.abandon_episode()
        try:
            self.loop.play(ledger, budget, self._seed, self._next, tick)
        finally:
            self._next += self.loop.finished
            self.episode = self._next - 1 if self._has_clock and self._next else None
            for one in stateful:
                one.abandon_episode()
                one.episode = self.episode
            for one in self._ours:
                one.position = None if self._seed is None else (self._seed, self._next)
        return Counts(self.loop.finished, int(ledger[:, INVOCATIONS].sum()), int(ledger[:, STEPS].sum()))


def _check(learner: Any, env: Any, evaluate: Any, eval_every: int | None) -> None:
    if evaluate is not None and not callable(evaluate):
        raise ValueError(f"evaluate must be a function of a policy, not {evaluate!r}")
    if eval_every is not None and evaluate is None:
        raise ValueError("eval_every needs evaluate, a function of a policy")
    if hasattr(learner, "train") and not hasattr(learner, "observe"):
        raise ValueError(f"{type(learner).__name__} learns on a batch: call learner.train(env, steps)")
    if isinstance(learner, type) or not (isinstance(learner, TabularLearner) or isinstance(learner, Learner)):
        raise ValueError(f"a learner is an object with the methods act and observe, not {learner!r}")
    if evaluate is not None and not hasattr(learner, "policy"):
        raise ValueError("to be evaluated, a learner needs a method policy(observations, infos)")
    if isinstance(learner, Team) and set(learner.members) != set(env.possible_agents):
        raise ValueError(
            f"the team's agents are {list(learner.members)}, but the env's are {env.possible_agents}"
        )


def _longer(ledger: np.ndarray, length: int) -> np.ndarray:
    fits_memory(f"the history of {length:,} episodes", length * ledger.shape[1] * 8, "Call train in parts.")
    longer = np.zeros((length, ledger.shape[1]))
    longer[: len(ledger)] = ledger
    return longer


def train(
    learner: Learner,
    env: Any,
    episodes: int | None = None,
    seed: int | None = None,
    evaluate: Callable[[Policy], Any] | None = None,
    eval_every: int | None = None,
    stop_on_convergence: bool = False,
    progress: bool | None = None,
    *,
    invocations: int | None = None,
    steps: int | None = None,
    max_steps: int | None = None,
    discount: float = 0.9,
) -> History:
    """Train a learner on an env, until the first of `episodes`, `invocations` and `steps` is reached.

    Args:
        learner: One of ours, a `Team`, or anything with `act` and `observe`.
        env: A Gymnasium or PettingZoo env; see `playable`.
        episodes: How many more to play.
        seed: Seeds the env. One of our learners that has trained before goes on with the next episode
            of that run, unless this is a different seed. Otherwise None takes the env as it stands.
        evaluate: Called with the greedy policy every `eval_every` episodes, and at the end.
        eval_every: See `evaluate`.
        stop_on_convergence: Stop early, by the rule of `convergence_episode` on the discounted return.
        progress: Whether to show a bar; by default, on a terminal.
        invocations: Stop at the end of the episode that reaches this many steps of working agents.
        steps: Stop at the end of the episode that reaches this many steps of the env.
        max_steps: Truncate each episode after this many steps. By default, an episode that outlasts any
            limit that the env declares is truncated after 10,000, or after 1,000 once the budget is spent.
        discount: Of the recorded discounted return, which is thus comparable between learners.

    Returns:
        What happened in each episode of this call.

    Examples:
        >>> import pettingzoo, agents, wsc_envs
        >>> env = pettingzoo.make("parallel", "wsc/team-v0", n_states=8, n_services=5)
        >>> agents.train(agents.MultiSarsa(env, seed=0), env, episodes=200, seed=0).episodes
        200
    """
    limits = {"episodes": episodes, "invocations": invocations, "steps": steps}
    given = {
        name: whole(name, limit, int(name != "episodes"))
        for name, limit in limits.items()
        if limit is not None
    }
    if not given:
        raise ValueError("train needs a budget: episodes, invocations or steps")
    budget = Counts(**dict.fromkeys(limits, UNLIMITED) | given)
    unit = budget.index(min(budget))  # of the progress bar
    period = UNLIMITED if eval_every is None else whole("eval_every", eval_every, 1)
    env = playable(env)
    _check(learner, env, evaluate, eval_every)
    open_ended = stop_on_convergence or list(given) != ["episodes"]
    ledger = np.zeros((0, RETURNS + len(env.possible_agents)))
    evaluations: list[Evaluation] = []
    checks = convergence.checks()
    next_check = next(checks) if stop_on_convergence else UNLIMITED
    done, seconds, converged, stopping = Counts(0, 0, 0), 0.0, False, False
    with contextlib.ExitStack() as stack:
        for one in sorted(_tabular(learner), key=id):  # A second thread waits, and then goes on with the run.
            stack.enter_context(one.lock)
        run = _Run(learner, env, seed, number("discount", discount, 0.0, 1.0), max_steps)
        show = stack.enter_context(progress_bar(budget[unit], progress))
        while not stopping:
            played = done.episodes
            if played == len(ledger):
                ledger = _longer(
                    ledger, min(budget.episodes, max(2 * played, 1024) if open_ended else UNLIMITED)
                )
            part = ledger[played : min(next_check, (played // period + 1) * period)]
            if len(part):
                left = Counts(len(part), budget.invocations - done.invocations, budget.steps - done.steps)
                began = time.perf_counter()
                more = run.play(part, left, lambda *more, before=done[unit]: show(before + more[unit]))  # type: ignore[misc]
                seconds += time.perf_counter() - began
                done = Counts(*map(sum, zip(done, more, strict=True)))
                show(min(done[unit], budget[unit]))
            if done.episodes == next_check:
                converged, next_check = (
                    convergence.has_converged(ledger[:next_check, DISCOUNTED]),
                    next(checks),
                )
            stopping = converged or any(count >= limit for count, limit in zip(done, budget, strict=True))
            if evaluate is not None and (stopping or done.episodes % period == 0):
                policy = learner.policy  # type: ignore[attr-defined]
                policy = (
                    policy if getattr(policy, "episode", None) == run.episode else dated(policy, run.episode)
                )
                evaluations.append(Evaluation(done.episodes, done.invocations, evaluate(policy)))
    is_compiled, agents = isinstance(run.loop, CompiledLoop), list(env.possible_agents)
    return History(
        ledger[: done.episodes], agents, evaluations, is_compiled, converged, seconds, run.loop.cut_off
    )
