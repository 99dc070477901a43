"""`evaluate`: what each agent earns under a policy, on any env."""

import contextlib
import dataclasses
import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from agents.adapters.conventions import layers, our_core, playable
from agents.training.interface import UNLIMITED, Learner
from agents.training.python_loop import SEEDS, Player
from servicezoo_core.checks import fits_memory, whole
from servicezoo_core.envs import env_in_play
from servicezoo_core.family import family_of
from servicezoo_core.game import Policy
from servicezoo_core.io.display import html_table
from servicezoo_core.playing import scoring_copy
from servicezoo_core.policies import checked_actions, resetter, takes_state
from servicezoo_core.scores import standard_error
from servicezoo_core.streams import checked_seed

_EVALUATION_STREAM = 1  # so that a seed gives other episodes than it gives in training
_GENERATORS = ("_np_random", "_np_random_seed", "np_random")  # where Gymnasium and PettingZoo keep theirs
_SHOWN_AGENTS = 8


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Returns:
    """What `evaluate` measured.

    Attributes:
        returns: By agent, an array with each episode's undiscounted return.
        steps: The length of each episode.
        cut_off: How many episodes were truncated because the env had not ended them.
        frames: For each recorded episode, what the env rendered at its start and after each step.

    Examples:
        >>> import gymnasium, agents
        >>> env = gymnasium.make("CartPole-v1")
        >>> result = agents.evaluate(agents.RandomAgent(env, seed=0).policy, env, episodes=20)
        >>> low, high = result.interval["agent_0"]
        >>> low < result.mean["agent_0"] < high
        True
    """

    returns: dict[Any, np.ndarray]
    steps: np.ndarray
    cut_off: int
    frames: list[list[Any]]

    @property
    def mean(self) -> dict[Any, float]:
        """Each agent's mean return."""
        return {agent: float(returns.mean()) for agent, returns in self.returns.items()}

    @property
    def stderr(self) -> dict[Any, float]:
        """The standard error of each mean; NaN from one episode."""
        return {agent: standard_error(returns) for agent, returns in self.returns.items()}

    @property
    def interval(self) -> dict[Any, tuple[float, float]]:
        """The 95% confidence interval of each mean, by Student's t."""
        from scipy.special import stdtrit  # slow to import

        factor = float(stdtrit(len(self.steps) - 1, 0.975)) if len(self.steps) > 1 else math.nan
        errors = self.stderr
        return {
            agent: (mean - factor * errors[agent], mean + factor * errors[agent])
            for agent, mean in self.mean.items()
        }

    def _title(self) -> str:
        return f"{len(self.steps):,} episodes" + (f", {self.cut_off:,} cut off" if self.cut_off else "")

    def __repr__(self) -> str:
        means, intervals = self.mean, self.interval
        each = [
            f"{agent}: {means[agent]:.4g} [{low:.4g}, {high:.4g}]" for agent, (low, high) in intervals.items()
        ]
        shown = [self._title(), *each[:_SHOWN_AGENTS], *["..."] * (len(each) > _SHOWN_AGENTS)]
        return f"Returns({'; '.join(shown)})"

    def _repr_html_(self) -> str:
        means = self.mean
        rows = [[agent, means[agent], *interval] for agent, interval in self.interval.items()]
        return html_table(self._title(), ["agent", "mean return", "95% from", "to"], rows)


@contextlib.contextmanager
def _staged(policy: Any, env: Any, episode: int | None, seeded: bool) -> Iterator[tuple[Any, dict[str, Any]]]:
    """The env to play on, and what its `reset` takes beside a seed."""
    core = our_core(env)
    if core is None:
        if episode is not None:
            raise ValueError("only a ServiceZoo env has an episode clock; leave out episode=")
        # Unseeded training would otherwise meet the same random numbers after every evaluation.
        attributes = vars(layers(env)[-1])
        generators = {name: attributes[name] for name in _GENERATORS if seeded and name in attributes}
        try:
            yield env, {}
        finally:
            attributes.update(generators)
        return
    family, twin = family_of(core), scoring_copy(env)
    moment = family.moment(policy, env, episode) if family else core.episode if episode is None else episode
    # A policy that reads the state or the masks of the env that it was given sees those of the copy.
    token = env_in_play.set(lambda asked: twin.unwrapped if asked is core else asked)
    try:
        yield twin, {"options": {"episode": moment}}
    finally:
        env_in_play.reset(token)


def _renderer(env: Any) -> Callable[[], Any]:
    if core := our_core(env):
        core.render_mode = "rgb_array"
    if getattr(env.unwrapped, "render_mode", None) not in ("rgb_array", "ansi"):
        raise ValueError('to record frames, make the env with render_mode="rgb_array"')
    # The adapters in front of a Gymnasium env draw nothing themselves.
    return next((layer for layer in layers(env) if hasattr(layer, "spec")), env).render


def _play(
    policy: Any, env: Any, starts: Iterable[dict[str, Any]], count: int, max_steps: int | None, recorded: int
) -> Returns:
    reset, central, render = resetter(policy), takes_state(policy), _renderer(env) if recorded else None
    films: list[list[Any]] = [[] for _ in range(min(recorded, count))]

    def record() -> None:
        if render and row < recorded:
            films[row].append(render())

    def act(observations: dict[Any, Any], infos: dict[Any, Any]) -> dict[Any, Any]:
        record()
        chosen = policy(observations, infos, state=env.state()) if central else policy(observations, infos)
        actions = checked_actions(chosen, observations)
        if missing := [agent for agent in observations if agent not in actions]:
            raise ValueError(f"the policy gave no action for {missing[0]!r}")
        return actions

    player = Player(env, act, lambda *outcome: None, 1.0, max_steps)
    table, lengths = np.zeros((len(env.possible_agents), count)), np.zeros(count, np.int64)
    for row, start in enumerate(starts):
        returns = dict.fromkeys(env.possible_agents, 0.0)
        reset()
        lengths[row] = player.play(start, returns, (UNLIMITED, UNLIMITED))[1]
        table[:, row] = list(returns.values())
        record()
    return Returns(dict(zip(env.possible_agents, table, strict=True)), lengths, player.cut_off, films)


def evaluate(
    policy: Policy | Learner,
    env: Any,
    episodes: int = 100,
    seed: int | None = 0,
    *,
    max_steps: int | None = None,
    frames: int = 0,
    episode: int | None = None,
) -> Returns:
    """Play a policy on any env, and measure each agent's return.

    Someone else's env is reset and stepped; one of ours is played on a copy. For a score against the
    optimum, use the env package's own `evaluate`.

    Args:
        policy: A function from observations and infos to actions, all by agent; or a learner, for its
            greedy policy. Its `reset()`, if it has one, is called before each episode.
        env: A Gymnasium or PettingZoo env, turn-based or not; see `playable`.
        episodes: How many to play.
        seed: Each episode gets a seed drawn from this one. With None, the env is not seeded.
        max_steps: Truncate each episode after this many steps. By default that is 10,000, or any higher
            limit that the env declares.
        frames: Record this many of the first episodes. Someone else's env needs a `render_mode`.
        episode: The moment to score, for a ServiceZoo problem that changes. By default it is the last
            that the policy was trained on.

    Returns:
        The returns by agent, with their means and intervals.

    Examples:
        >>> import pettingzoo, agents
        >>> def paper_against_rock(observations, infos):
        ...     return {"player_0": 1, "player_1": 0}
        >>> agents.evaluate(paper_against_rock, pettingzoo.make("parallel", "classic/rps-v2"), episodes=5)
        Returns(5 episodes; player_0: 15 [15, 15]; player_1: -15 [-15, -15])
    """
    decide: Any = policy if callable(policy) else getattr(policy, "policy", None)
    if isinstance(policy, type) or not callable(decide):
        raise ValueError(f"a policy is a callable, such as learner.policy; got {policy!r:.60}")
    env, count, recorded = playable(env), whole("episodes", episodes, 1), whole("frames", frames)
    fits_memory(f"{count:,} episodes", 8 * count * (len(env.possible_agents) + 2), "Play fewer.")
    seeds = np.random.default_rng([checked_seed(seed), _EVALUATION_STREAM]).integers(SEEDS, size=count)
    with _staged(decide, env, episode, seed is not None) as (stage, options):
        starts = ({"seed": one, **options} if seed is not None or options else {} for one in seeds.tolist())
        result = _play(decide, stage, starts, count, max_steps, recorded)
    if result.cut_off and max_steps is None:
        warnings.warn(
            f"{result.cut_off} of {count} episodes had not ended after {result.steps.max():,} steps, and "
            "were cut off. Pass max_steps to choose the horizon.",
            stacklevel=2,
        )
    return result
