"""A batch of envs in memory: the one place that seeds, checks and steps compiled rules."""

import copy
import functools
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded

from servicezoo_core.checks import fits_memory, whole
from servicezoo_core.game import Frame, Game, Rules, World, clocked, leaves
from servicezoo_core.jit import Bound, joining, kernel
from servicezoo_core.streams import checked_seed

MAX_ENVS = 2**20
TWO_CORES_FROM = 8192  # agents in a batch; below it, waking a thread costs more than it saves
RUNNING, TERMINATED, TRUNCATED, OUTSIDE_SPACE = 0, 1, 2, 3
_EVERY = slice(None)


class _NoInfo(NamedTuple):
    pass


class _Job(NamedTuple):
    world: World
    actions: np.ndarray  # [env, agent, ...]
    flat: np.ndarray  # the same memory as [env * agent, part]
    limits: np.ndarray  # [lowest and highest, part]
    start: int  # the envs to work on
    stop: int


@kernel
def _inside_space(job: _Job) -> bool:
    flat, inside = job.flat, True
    for part in range(flat.shape[1]):
        low, high = job.limits[0, part], job.limits[1, part]
        for row in range(len(flat)):
            inside &= (flat[row, part] >= low) & (flat[row, part] <= high)
    return inside


@functools.cache
def _loops(rules: Rules) -> tuple[Callable[..., Any], Callable[..., Any]]:
    reset, step = clocked(rules)

    @kernel
    @joining(reset)
    def reset_finished(job: _Job) -> None:
        frame = job.world.frame
        for env in range(len(job.actions)):
            if frame.terminated[env] or frame.truncated[env]:
                reset(job.world, env)

    @kernel
    @joining(reset, step)
    def step_envs(job: _Job) -> int:
        frame = job.world.frame
        if not _inside_space(job):
            return OUTSIDE_SPACE
        # `max` tells the compiler that no index counts from the end.
        for env in range(max(job.start, 0), job.stop):
            if frame.terminated[env] or frame.truncated[env]:
                reset(job.world, env)
            else:
                step(job.world, job.actions, env)
        return TERMINATED * frame.terminated[0] + TRUNCATED * frame.truncated[0]

    return reset_finished, step_envs


@functools.cache
def _second_core(process: int) -> ThreadPoolExecutor:
    """One for each process, since a fork loses its parent's threads."""
    return ThreadPoolExecutor(1)


def _side_by_side(first: Callable[[], int], second: Callable[[], int]) -> int:
    other = _second_core(os.getpid()).submit(first)
    try:
        second()
    finally:
        status = other.result()
    return status


@functools.cache
def _keep_freed_memory() -> None:
    """Have glibc reuse each step's arrays, where it would return them to the system and fault them in again.

    It keeps up to twice the largest block that it has seen freed, counting blocks under 32 MiB. This one is
    never touched, so it costs nothing under any allocator.
    """
    np.empty(31 * 2**20, np.uint8)


def _new_frame(game: Game, n_envs: int) -> Frame:
    shape = n_envs, len(game.agents)
    everything = np.ones((1, getattr(game.action_space, "n", 1)), np.int8)
    return Frame(
        observation=np.zeros((*shape, len(game.observation_sizes)), np.int64),
        reward=np.zeros(shape),
        terminated=np.zeros(n_envs, bool),
        mask_row=np.zeros(shape, np.int64),
        masks=everything if game.masks is None else game.masks,
        truncated=np.zeros(n_envs, bool),
        cycles=np.zeros(n_envs, np.int64),
        episode=np.full(n_envs, -1, np.int64),
        seed=np.zeros(n_envs, np.uint64),
        streams=np.zeros(n_envs, np.uint64),
        max_cycles=np.array([whole("max_cycles", game.max_cycles, 1)], np.int64),
        scored=np.full(n_envs, -1, np.int64),
    )


class Batch:
    """`n_envs` envs of one game. Write `actions`, call `step`, and read `world`."""

    # A sweep sets this to count the steps of every batch that a learner makes: (batch, step) -> step.
    watch: ClassVar[Callable[["Batch", Callable[[], int]], Callable[[], int]] | None] = None

    def __init__(self, game: Game, n_envs: int = 1) -> None:
        n_envs = whole("num_envs", n_envs, 1, MAX_ENVS)
        each = sum(array.nbytes for array in leaves(game.allocate(1)))
        fits_memory(f"{n_envs:,} envs", n_envs * each, "Use fewer envs.")
        if n_envs > 1:
            _keep_freed_memory()
        self.game = game
        state, info = game.allocate(n_envs)
        self.world = World(game.model, state, info or _NoInfo(), _new_frame(game, n_envs))
        self.discrete = isinstance(game.action_space, spaces.Discrete)
        shape = (n_envs, len(game.agents), *(game.action_space.shape or ()))
        self.actions = np.zeros(shape, np.int64 if self.discrete else np.float64)
        self.seeded = False

    def _bind(self, loop: Callable[..., Any], start: int, stop: int) -> Callable[[], Any]:
        space: Any = self.game.action_space
        bounds = [[0], [space.n - 1]] if self.discrete else [space.low, space.high]
        limits = np.array(bounds, self.actions.dtype)
        flat = self.actions.reshape(-1, limits.shape[1])
        return Bound(_Job(self.world, self.actions, flat, limits, start, stop)).bind(loop)

    @functools.cached_property
    def reset_finished(self) -> Callable[[], None]:
        """Start the next episode in each env whose episode has ended."""
        return self._bind(_loops(self.game.rules)[0], 0, len(self.actions))

    @functools.cached_property
    def step(self) -> Callable[[], int]:
        """Step each env, or reset it if it had ended. Returns env 0's status, or `OUTSIDE_SPACE`."""
        loop, n_envs = _loops(self.game.rules)[1], len(self.actions)
        if n_envs * len(self.game.agents) < TWO_CORES_FROM or (os.cpu_count() or 1) < 2:
            step = self._bind(loop, 0, n_envs)
        else:
            halves = self._bind(loop, 0, n_envs // 2), self._bind(loop, n_envs // 2, n_envs)
            step = functools.partial(_side_by_side, *halves)
        return step if Batch.watch is None else Batch.watch(self, step)

    def rewind(self, seed: int | Sequence[int | None] | None, episode: int | None = None) -> None:
        """Seed the envs (env i gets seed + i) and set their clocks so that `episode` comes next.

        Without a seed, the envs keep their seeds and clocks, or take entropy the first time.
        """
        frame = self.world.frame
        if isinstance(seed, list | tuple | np.ndarray):
            if len(seed) != len(frame.seed):
                raise ValueError(f"got {len(seed)} seeds for {len(frame.seed)} envs")
            fresh = [env for env, one in enumerate(seed) if one is not None or not self.seeded]
            frame.seed[fresh] = [checked_seed(seed[env]) for env in fresh]
            frame.episode[fresh] = -1
        elif seed is not None or not self.seeded:
            first = checked_seed(seed)  # type: ignore[arg-type]
            frame.seed[:] = np.arange(len(frame.seed), dtype=np.uint64) + np.uint64(first)
            frame.episode[:] = -1
        if episode is not None:
            frame.episode[:] = whole("episode", episode, 0, 2**40) - 1
        self.seeded = True

    def reset(self, seed: Any = None, options: Mapping[str, Any] | None = None) -> None:
        """Start a new episode in every env, or in those of `options["reset_mask"]`."""
        frame = self.world.frame
        if options and "reset_mask" in options:
            envs = self._reset_some(np.asarray(options["reset_mask"]), seed, options.get("episode"))
        else:
            if seed is not None or options or not self.seeded:
                self.rewind(seed, (options or {}).get("episode"))
            frame.terminated.fill(True)
            self.reset_finished()
            envs = range(len(self.actions))
        for env in envs if options else ():
            self.game.apply_options(self.world, env, options or {})

    def _reset_some(self, chosen: np.ndarray, seed: Any, episode: int | None) -> Sequence[int]:
        """Reset the chosen envs, and return their numbers. The others keep their seeds and clocks."""
        frame = self.world.frame
        if chosen.shape != frame.terminated.shape or chosen.dtype != bool:
            raise ValueError(f"reset_mask must be a bool array of shape {frame.terminated.shape}")
        if not self.seeded and not chosen.all():
            raise ResetNeeded("reset every env once before using reset_mask")
        kept = frame.seed, frame.episode, frame.terminated, frame.truncated
        others = [array[~chosen] for array in kept]
        self.rewind(seed, episode)
        frame.terminated[:], frame.truncated[:] = chosen, False
        self.reset_finished()
        for array, values in zip(kept, others, strict=True):
            array[~chosen] = values
        return np.flatnonzero(chosen).tolist()

    def write_actions(self, actions: Any, shape: tuple[int, ...]) -> None:
        """Copy in actions of any numeric type that have `shape`. `step` checks their range."""
        array = np.asarray(actions)
        if array.shape != shape or array.dtype.kind not in ("iu" if self.discrete else "iuf"):
            raise self.action_error(actions, shape)
        self.actions.reshape(shape)[...] = array

    def action_error(self, actions: Any, shape: tuple[int, ...] = ()) -> ValueError:
        shaped = f", in an array of shape {shape}" if shape else ""
        return ValueError(f"action outside the space: need {self.game.action_space}{shaped}; got {actions!r}")

    def observe(self) -> np.ndarray:
        """A fresh array [env, agent, ...] of observations, without masks."""
        return self.game.observe(self.world)

    def part(self, envs: np.ndarray) -> World:
        """A copy of some of the envs, to read their features or states."""
        model, state, info, frame = self.world

        def rows(fields: Any) -> Any:
            taken = [one.take(envs, axis=0) if len(one) == len(self.actions) else one for one in fields]
            return fields._make(taken) if taken else fields

        shared = {"masks": frame.masks, "max_cycles": frame.max_cycles}
        return World(model, rows(state), rows(info), rows(frame)._replace(**shared))

    def action_masks(self, envs: np.ndarray | slice = _EVERY) -> np.ndarray:
        """A fresh int8 array [env, agent, action], of all the envs or of `envs`."""
        if not self.discrete:
            raise ValueError("continuous actions have no masks")
        masks, rows = self.world.frame.masks, self.world.frame.mask_row[envs]
        if len(masks) == 1 and masks.all():  # ten times quicker than copying short rows
            return np.ones((*rows.shape, masks.shape[1]), np.int8)
        return masks.take(rows, axis=0)

    def __getstate__(self) -> dict[str, Any]:
        return {key: vars(self)[key] for key in ("game", "world", "discrete", "actions", "seeded")}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        memo.update({id(shared): shared for shared in (self.world.model, self.world.frame.masks)})
        twin = object.__new__(type(self))
        vars(twin).update(copy.deepcopy(self.__getstate__(), memo))
        return twin
