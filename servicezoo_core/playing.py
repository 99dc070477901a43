"""Playing chosen episodes with a policy, on a copy of an env: what every family's `evaluate` does."""

import copy
import io
import math
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from servicezoo_core import policies
from servicezoo_core.adapters.agent_ids import identified
from servicezoo_core.adapters.base import Adapter
from servicezoo_core.adapters.batch import OUTSIDE_SPACE, Batch
from servicezoo_core.adapters.parallel import as_parallel, split_mask
from servicezoo_core.checks import whole
from servicezoo_core.envs import env_in_play, is_plain
from servicezoo_core.game import Game, Policy, World
from servicezoo_core.policies import BatchPolicy, Observed
from servicezoo_core.streams import checked_seed

MAX_SAMPLES = 10**7
_BATCH_NUMBERS = 2**22  # observed in one step; larger batches would only fall out of the processor's cache
_LOCKS = {type(make()): make for make in (threading.Lock, threading.RLock)}


class Episodes(NamedTuple):
    """The episodes to play. Each is decided in full by its row here."""

    seeds: np.ndarray  # [episode] the env's seed
    problems: np.ndarray  # [episode] which of `Game.problems`
    clock: np.ndarray  # [episode] the number on the env's clock
    options: Sequence[Mapping[str, Any]] | None = None  # [episode] further options of `reset`
    max_steps: float = math.inf  # after which each is left unfinished


class Turn(NamedTuple):
    """The envs that have just been reset, or have just stepped. Read what you need before the next turn."""

    world: World
    envs: np.ndarray  # their places in `world`
    episodes: np.ndarray  # their rows in `Episodes`
    stepped: bool  # False after the reset
    ended: np.ndarray  # bool for each: this was its last turn


def sample_episodes(game: Game, samples: int, seed: int, episode: int = 0) -> Episodes:
    """At least `samples` episodes, as many on each problem: results reshape to [problem, repeat]."""
    n_problems = len(game.problems)
    repeats = math.ceil(whole("samples", samples, 1, MAX_SAMPLES) / n_problems)
    seeds = np.random.default_rng(checked_seed(seed)).integers(2**62, size=n_problems * repeats)
    return Episodes(seeds, np.arange(n_problems).repeat(repeats), np.full(len(seeds), episode))


def our_env(env: Any) -> Any:
    """The env under any wrappers, which must be one of ours."""
    core = getattr(env, "unwrapped", None)
    if not isinstance(core, Adapter):
        raise ValueError(f"this needs a ServiceZoo env, wrapped or not; got {type(env).__name__}")
    return core


def game_of(env: Any) -> Any:
    """The env's game, with the step limit that the env has now."""
    core = our_env(env)
    return (
        core.game
        if core.max_cycles == core.game.max_cycles
        else core.game.variant(max_cycles=core.max_cycles)
    )


def _stand_ins(env: Any) -> dict[int, Any]:
    """A memo for `deepcopy`, in which the wrappers' logs lead nowhere and their locks are new."""
    memo: dict[int, Any] = {}
    while env is not None:
        for value in vars(env).values():
            if isinstance(value, io.IOBase):
                memo[id(value)] = io.StringIO() if isinstance(value, io.TextIOBase) else io.BytesIO()
            elif type(value) in _LOCKS:
                memo[id(value)] = _LOCKS[type(value)]()
            elif type(value).__name__ == "ResultsWriter":  # of SB3's Monitor, which does without one
                memo[id(value)] = None
        env = vars(env).get("env", vars(env).get("aec_env"))
    return memo


def scoring_copy(env: Any) -> Any:
    """A parallel copy of one of our envs, wrappers included, to play on without moving the original."""
    our_env(env)
    try:
        twin = as_parallel(copy.deepcopy(env, _stand_ins(env)))
    except TypeError as error:
        raise ValueError(
            f"scoring plays on a copy of the env, but a wrapper cannot be copied: {error}. "
            "Pass the env without that wrapper."
        ) from None
    twin.unwrapped.render_mode = None
    return twin


class _Redirect:
    """Lets a policy that reads `env.state()` or `env.action_masks()` see the copy that is being played."""

    def __init__(self, original: Any, twin: Any) -> None:
        self._original, self._twin = original, twin
        self._last_read: dict[int, tuple[Any, Any]] = {}

    def __call__(self, env: Any) -> Any:
        if env is self._original or env is self._twin:
            return self._twin
        frames = env.batch.world.frame, self._twin.batch.world.frame
        theirs, ours = ((one.seed[0], one.episode[0], one.cycles[0]) for one in frames)
        theirs_then, ours_then = self._last_read.get(id(env), (None, None))
        if theirs == theirs_then and ours != ours_then:
            raise ValueError(
                "the policy reads another env than the one being scored, and that env stands still. "
                "Write it as policy(observations, infos, state), and take masks from its arguments."
            )
        self._last_read[id(env)] = theirs, ours
        return env


def _through_dicts(policy: Any, env: Any, episodes: Episodes, stepwise: bool) -> Iterator[Turn]:
    twin, reset, central = scoring_copy(env), policies.resetter(policy), policies.takes_state(policy)
    world, redirect = twin.unwrapped.batch.world, _Redirect(env.unwrapped, twin.unwrapped)
    frame, only = world.frame, np.zeros(1, np.int64)
    for row, (seed, problem, clock) in enumerate(zip(*(part.tolist() for part in episodes[:3]), strict=True)):
        frame.scored[0] = problem
        options = {**(episodes.options[row] if episodes.options else {}), "episode": clock}
        observations, infos = twin.reset(seed=seed, options=options)
        if (frame.episode[0], frame.seed[0]) != (clock, seed):
            raise ValueError(
                "a wrapper around this env drops reset's seed or options, which evaluation needs"
            )
        # A wrapper may hide the masks from a policy that got them from `action_masks()` in training.
        first, game = twin.agents[0], twin.unwrapped.game
        takes_masks = twin.unwrapped.batch.discrete and isinstance(policy, policies.BatchPolicy)
        hides_masks = (game.masks is not None or takes_masks) and twin.action_space(
            first
        ) == game.action_space
        hides_masks = hides_masks and split_mask(observations[first], infos[first])[1] is None
        reset()
        rows = np.array([row])
        yield Turn(world, only, rows, False, np.array([False]))
        ended, steps = False, 0
        while not ended:
            for agent, mask_row in zip(twin.agents, frame.mask_row[0], strict=False) if hides_masks else ():
                infos[agent]["action_mask"] = frame.masks[mask_row].copy()
            cycles, token = int(frame.cycles[0]), env_in_play.set(redirect)
            try:
                actions = policy(observations, infos, **({"state": twin.state()} if central else {}))
            finally:
                env_in_play.reset(token)
            observations, _, _, _, infos = twin.step(policies.checked_actions(actions, observations))
            if stepwise and frame.cycles[0] != cycles + 1:
                raise ValueError("evaluation needs one step of the env for each step of its wrappers")
            steps += 1
            ended = not twin.agents or steps >= episodes.max_steps
            yield Turn(world, only, rows, True, np.array([ended]))


def _in_one_batch(policy: BatchPolicy, game: Game, episodes: Episodes, rows: np.ndarray) -> Iterator[Turn]:
    batch = Batch(game, len(rows))
    world, frame, envs = batch.world, batch.world.frame, np.arange(len(rows))
    frame.scored[:], frame.seed[:] = episodes.problems[rows], episodes.seeds[rows]
    frame.episode[:], frame.terminated[:] = episodes.clock[rows] - 1, True
    batch.reset_finished()
    for env, row in enumerate(rows.tolist() if episodes.options else ()):
        game.apply_options(world, env, episodes.options[row])  # type: ignore[index]
    policy.reset()
    yield Turn(world, envs, rows, False, np.zeros(len(rows), bool))
    while len(envs):  # an env that has ended starts again, and is no longer reported
        observed = Observed(
            identified(batch.observe()) if policy.identify else batch.observe(),
            batch.action_masks() if batch.discrete else None,
            {key: array.copy() for key, array in world.info._asdict().items()},
            game.states(world) if policy.centralised else None,
        )
        actions = policy.act(observed)
        batch.write_actions(actions, batch.actions.shape)
        if batch.step() == OUTSIDE_SPACE:
            raise batch.action_error(actions)
        ended = frame.terminated[envs] | frame.truncated[envs] | (frame.cycles[envs] >= episodes.max_steps)
        yield Turn(world, envs, rows[envs], True, ended)
        envs = envs[~ended]


def play(policy: Policy, env: Any, episodes: Episodes, *, stepwise: bool = True) -> Iterator[Turn]:
    """Play `episodes` without moving `env`, and yield a `Turn` after each reset and each step.

    A `BatchPolicy` on an env without wrappers plays them side by side. Otherwise they are played one by
    one through dicts, with the same result. Code that handles turns with array operations serves both.

    Args:
        stepwise: Whether every step must be seen, which rules out wrappers that skip some.
    """
    if not callable(policy):
        raise ValueError(f"a policy is a callable, such as learner.policy; got {type(policy).__name__}")
    if not (isinstance(policy, BatchPolicy) and is_plain(env)):
        yield from _through_dicts(policy, env, episodes, stepwise)
        return
    game = game_of(env)
    width = math.prod(game.observation_space().shape or ()) + getattr(game.action_space, "n", 1) // 4
    size = max(_BATCH_NUMBERS // (len(game.agents) * int(width)), 1)
    for first in range(0, len(episodes.seeds), size):
        yield from _in_one_batch(policy, game, episodes, np.arange(len(episodes.seeds))[first : first + size])


def moment_to_score(policy: Policy, env: Any) -> int:
    """The episode at which to score on a problem that changes. An idle env's clock is no guide."""
    core, trained = our_env(env), policies.trained_episode(policy)
    idle = core.episode in (0, core.idle_episode)
    if trained is not None and (idle or core.episode >= trained):
        return max(trained, core.episode)
    if trained is None and not idle:
        return core.episode
    known = (
        "does not say when it was trained" if trained is None else f"was trained up to episode {trained:,}"
    )
    raise ValueError(
        f"this problem changes over the episodes. The env's clock stands at {core.episode:,}, and the policy "
        f"{known}. Pass episode=N, the moment to score: as a rule, the last episode of training."
    )
