"""The contract between a game's compiled rules and everything that runs them."""

import abc
import copy
import functools
import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from gymnasium import spaces

from servicezoo_core.jit import cached_kernel, compiled, joining, kernel
from servicezoo_core.streams import below, keyed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_AGENTS = 256  # of a team that the user sizes
Policy = Callable[[dict[Any, Any], dict[Any, Any]], Mapping[Any, Any]]

# The info keys that learners rely on. A game may leave out any of them.
OWN_REWARD = "own_reward"  # float: the agent's own term of a reward that the team shares
OWN_DONE = "own_done"  # bool: the agent has finished, though the team's episode may go on
WAITING = "waiting"  # bool: the agent's next action is ignored, but it will act again


class Frame(NamedTuple):
    """What every game has. The rules write the first four fields, and the core the rest."""

    observation: np.ndarray  # [env, agent, part] int64
    reward: np.ndarray  # [env, agent] float64
    terminated: np.ndarray  # [env] bool
    mask_row: np.ndarray  # [env, agent] int64, the agent's row of `masks`
    masks: np.ndarray  # [row, action] int8, fixed and shared by the batch
    truncated: np.ndarray  # [env] bool
    cycles: np.ndarray  # [env] int64, steps finished in this episode
    episode: np.ndarray  # [env] int64, the episode clock: 0 after a seeded reset
    seed: np.ndarray  # [env] uint64
    streams: np.ndarray  # [env] uint64, for `streams.uniform` and `streams.below`
    max_cycles: np.ndarray  # [1] int64
    scored: np.ndarray  # [env] int64: -1 in training; in `evaluate`, which of `Game.problems` to play


class World(NamedTuple):
    """A batch of envs. The first three fields are named tuples that the game defines."""

    model: Any  # the problem's tables, never written
    state: Any  # arrays [env, ...], hidden from agents
    info: Any  # arrays [env, agent, ...]; each field is a key of the info dict
    frame: Frame


class Rules(NamedTuple):
    """Two kernels, each acting on one env of the batch."""

    reset: Callable[[World, int], None]  # (world, env); fills every field of info too
    step: Callable[[World, np.ndarray, int], None]  # (world, actions [env, agent, ...], env)


@functools.cache
def clocked(rules: Rules) -> Rules:
    """The rules with the clocks, streams and truncation that all games share. Loops call these."""
    start, move = rules

    @cached_kernel
    @joining(start)
    def reset(world: World, env: int) -> None:
        frame = world.frame
        frame.episode[env] += 1
        # Each episode has its own stream, so a run can resume at any episode.
        frame.streams[env] = keyed(frame.seed[env], frame.episode[env])
        frame.cycles[env] = 0
        frame.terminated[env] = False
        frame.truncated[env] = False
        for agent in range(frame.reward.shape[1]):
            frame.reward[env, agent] = 0.0
        start(world, env)

    @cached_kernel
    @joining(move)
    def step(world: World, actions: np.ndarray, env: int) -> None:
        frame = world.frame
        move(world, actions, env)
        frame.cycles[env] += 1
        frame.truncated[env] = frame.cycles[env] >= frame.max_cycles[0] and not frame.terminated[env]

    return Rules(reset, step)


def leaves(tree: Any) -> list[np.ndarray]:
    """The arrays and scalars in nested tuples, as arrays."""
    if isinstance(tree, tuple):
        return [leaf for branch in tree for leaf in leaves(branch)]
    return [] if tree is None else [np.asarray(tree)]


@kernel
def random_legal(frame: Frame, env: int, agent: int) -> int:
    """A uniform draw among the actions that the agent's mask allows."""
    while True:
        action = below(frame.streams, env, frame.masks.shape[1])
        if frame.masks[frame.mask_row[env, agent], action]:
            return action


@kernel
def draw_problem(frame: Frame, env: int, n_problems: int) -> int:
    """In `reset`: which problem of a pool to play. A lone problem takes nothing from the stream."""
    if frame.scored[env] >= 0:
        return frame.scored[env]
    return below(frame.streams, env, n_problems) if n_problems > 1 else 0


@compiled
def _one_hot(observation: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    n_envs, n_agents, n_parts = observation.shape
    features = np.zeros((n_envs, n_agents, offsets[-1]), np.float32)
    for env in range(n_envs):
        for agent in range(n_agents):
            for part in range(n_parts):
                features[env, agent, offsets[part] + observation[env, agent, part]] = 1.0
    return features


class Game(abc.ABC):
    """A configured game. It never changes once made, so envs and their copies share it."""

    name: str
    agents: list[str]
    rules: Rules
    model: Any
    max_cycles: int
    reward_signal: str  # the name of the reward that agents get, for results to quote
    reward_bounds: tuple[float, float]  # of one agent's reward in one step
    observation_sizes: tuple[int, ...]  # the number of values of each part of `Frame.observation`
    action_space: spaces.Space[Any]  # one agent's: Discrete, or a Box with one axis
    state_space: spaces.Box
    masks: np.ndarray | None = None  # see `Frame.masks`; no row is all zero
    interchangeable: bool = False  # whether agents may share what they learn
    prefers_own_reward: bool = False  # the user named no reward, so learners may take `OWN_REWARD`
    view: str = "index"  # any other view is a Box, read by `features`
    # The "candidates" view: these features of each action in turn, and then these of the agent.
    candidate_features: tuple[str, ...] = ()
    agent_features: tuple[str, ...] = ()
    problems: Sequence[Any] = (None,)  # what the family solves; with several, each episode draws one

    @functools.cached_property
    def problem(self) -> Any:
        """The problem, unless there is a pool of them."""
        if len(self.problems) > 1:
            raise ValueError("this env draws from a pool: see `game.problems`")
        return self.problems[0]

    @property
    def needs_agent_ids(self) -> bool:
        """Whether agents that see the same must act differently, so that a shared policy needs their ids."""
        return len(self.agents) > 1 and not self.interchangeable

    @property
    def episode_length(self) -> int | None:
        """The steps of an episode, where they do not depend on the actions; on a pool, the most."""
        return None

    @abc.abstractmethod
    def allocate(self, n_envs: int) -> tuple[Any, Any]:
        """Fresh `World.state` and `World.info` for a batch."""

    def states(self, world: World) -> np.ndarray:
        """A fresh array [env, ...] of points of `state_space`. Define this, or the slower `state`."""
        if type(self).state is Game.state:
            raise NotImplementedError(f"{type(self).__name__} defines neither states nor state")
        return np.stack([self.state(world, env) for env in range(len(world.frame.cycles))])

    def state(self, world: World, env: int) -> np.ndarray:
        """One env's global state."""
        return self.states(world)[env]

    def describe(self, world: World, env: int) -> str:
        """The `ansi` rendering; by default, the state's numbers."""
        return f"Step {world.frame.cycles[env]}: {self.state(world, env)}"

    def draw(self, world: World, env: int, figure: "Figure") -> None:
        """The `rgb_array` and `human` rendering, on an empty figure; by default, the text."""
        figure.text(0.05, 0.5, self.describe(world, env), parse_math=False)

    def apply_options(self, world: World, env: int, options: Mapping[str, Any]) -> None:  # noqa: B027
        """Adjust an env that was just reset. Unknown keys are ignored."""

    def feature_space(self) -> spaces.Box:
        """The space of a Box view; by default, each part of the observation one-hot."""
        return spaces.Box(0.0, 1.0, (sum(self.observation_sizes),), np.float32)

    def features(self, world: World) -> np.ndarray:
        """A fresh float32 array [env, agent, feature] in `feature_space`."""
        return _one_hot(world.frame.observation, np.cumsum((0, *self.observation_sizes)))

    def observe(self, world: World) -> np.ndarray:
        """A fresh array [env, agent, ...] of observations in the game's view, without masks."""
        if self.view != "index":
            return self.features(world)
        observation = world.frame.observation
        return observation[:, :, 0].copy() if observation.shape[2] == 1 else observation.copy()

    def observation_space(self) -> spaces.Space[Any]:
        """A new space for one agent's observation, without its mask."""
        if self.view != "index":
            return self.feature_space()
        sizes = self.observation_sizes
        return spaces.Discrete(sizes[0]) if len(sizes) == 1 else spaces.MultiDiscrete(list(sizes))

    def fingerprint(self) -> str:
        """A hash of the tables that the rules read: equal only for equal problems."""
        digest = hashlib.sha256(repr((self.agents, self.reward_signal, self.max_cycles)).encode())
        for array in leaves((self.model, self.masks)):
            digest.update(repr((array.dtype.str, array.shape)).encode() + array.tobytes())
        return digest.hexdigest()[:16]

    @functools.cached_property
    def memo(self) -> dict[Any, Any]:
        """What was costly to work out about this game, such as its optima. Its variants share it."""
        return {}

    def variant(self, **changes: Any) -> Self:
        """This game with another `view` or `max_cycles`. Override it if a view needs more than its name."""
        twin = copy.copy(self)
        vars(twin).update({"memo": self.memo} | changes)
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self
