"""What a family of envs states once, so that everything else can solve, score, list and sweep it."""

import abc
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from servicezoo_core.checks import choice, whole
from servicezoo_core.envs import ParallelEnv
from servicezoo_core.game import Game, Policy
from servicezoo_core.playing import Episodes, game_of, moment_to_score, our_env, play, sample_episodes
from servicezoo_core.policies import RandomPolicy, trained_episode
from servicezoo_core.scores import Metric, Score, standard_error

_FAMILIES: dict[type, type["Family"]] = {}  # by the class of their games, and of their problems


class Baseline(NamedTuple):
    """A policy that needs no training."""

    make: Callable[..., Policy]  # (game, *, seed, episode, **settings), for the game in `view`
    about: str
    view: str | None = None  # the view that it reads; None for the env's own
    reads_problem: bool = False  # if so, it is no rule: a rule sees only what an agent sees


class Composing(NamedTuple):
    """What `servicezoo compose` trains by default."""

    # Settings by name in `agents.LEARNERS`. The first is the main one.
    learners: Mapping[str, Mapping[str, Any]]
    episodes: int
    format: str = "composition"  # of its result.json
    env: Mapping[str, Any] = {}  # keywords for the id, unless the user sets them


class Family(abc.ABC):
    """Subclass this with `game` and `solve`. By default, quality is the agents' mean return.

    Attributes:
        about: A line about the family.
        game: The class of its games.
        problem: The class of its problems, if users make those themselves.
        baselines: By name. Those that do not read the problem are the rules shown beside every score.
        metrics: What its scores' `metrics()` add to the common ones.
        pools: The values that its ids take for `pool=`.
        draws_problems: Whether its ids take `problem_seed`, so that each seed of a sweep has its own.
        episodes_per_sample: The episodes that each of `evaluate`'s `samples` takes.
        random_samples: The episodes behind `Score.random`.
        rule_samples: The episodes behind each of `Score.rules`.
    """

    about: ClassVar[str] = ""
    game: ClassVar[type[Game]]
    problem: ClassVar[type | None] = None
    baselines: ClassVar[Mapping[str, Baseline]] = {}
    metrics: ClassVar[Mapping[str, Metric]] = {}
    pools: ClassVar[tuple[str, ...]] = ()
    draws_problems: ClassVar[bool] = False
    episodes_per_sample: ClassVar[int] = 1
    random_samples: ClassVar[int] = 1024
    rule_samples: ClassVar[int] = 64

    def __init_subclass__(cls) -> None:
        _FAMILIES.update({vars(cls)[name]: cls for name in ("game", "problem") if vars(cls).get(name)})

    # How to solve.

    @abc.abstractmethod
    def solve(self, problem: Any) -> Any:
        """The optimum of one of `game.problems`: anything with `quality`, `exact` and `policy`."""

    def solution(self, game: Any, index: int = 0, episode: int = 0) -> Any:
        """`solve` for one problem of a game, with whatever else the game decides. It is solved once."""
        if ("solution", index) not in game.memo:
            game.memo["solution", index] = self.solve(game.problems[index])
        return game.memo["solution", index]

    def optimal_policy(self, game: Any, episode: int = 0) -> Policy:
        """The solver's policy, for a game of one problem. On a pool, score each problem's own."""
        if len(game.problems) > 1:
            raise ValueError(
                "each problem of a pool has an optimal policy of its own: solve game.problems[i]"
            )
        return self.solution(game, 0, episode).policy

    # How to score.

    def qualities(self, policy: Policy, env: Any, episodes: Episodes) -> np.ndarray:
        """The quality of each episode."""
        returns = np.zeros(len(episodes.seeds))
        for turn in play(policy, env, episodes):
            returns[turn.episodes] += turn.world.frame.reward[turn.envs].mean(axis=1)
        return returns

    def score(self, game: Any, qualities: np.ndarray, episode: int, kind: Any = Score, **fields: Any) -> Any:
        """A score of class `kind` from the qualities of `sample_episodes`, with that class's own `fields`."""
        solutions = [self.solution(game, index, episode) for index in range(len(game.problems))]
        common = {
            "quality": float(qualities.mean()),
            "stderr": standard_error(qualities.reshape(len(solutions), -1)),
            "optimum": float(np.mean([solution.quality for solution in solutions])),
            "exact": all(solution.exact for solution in solutions),
        }
        return kind(**common | fields, episode=episode, game=game, family=self)

    def evaluate(
        self, policy: Policy, env: Any, *, samples: int = 32, seed: int = 0, episode: int | None = None
    ) -> Score:
        """Score a policy on a copy of `env`. Every family takes these keywords, and may add its own."""
        game, episode = game_of(env), self.moment(policy, env, episode)
        return self.score(
            game, self.qualities(policy, env, sample_episodes(game, samples, seed, episode)), episode
        )

    def moment(self, policy: Policy, env: Any, episode: int | None) -> int:
        """The number of the episode to score."""
        if episode is not None:
            return whole("episode", episode, 0, 2**40)
        if self.is_stationary(our_env(env).game):
            return max(our_env(env).episode, trained_episode(policy) or 0)
        return moment_to_score(policy, env)

    # Baselines.

    def baselines_for(self, game: Any) -> Mapping[str, Baseline]:
        """Those of `baselines` that apply to this game."""
        return self.baselines

    def baseline(
        self, name: str, game: Any, *, seed: int = 0, episode: int = 0, **settings: Any
    ) -> tuple[Policy, Any]:
        """A baseline's policy, and an env of this game in the view that it reads: what `evaluate` takes."""
        baseline = self.baselines[choice("baseline", name, self.baselines_for(game))]
        game = game if baseline.view in (None, game.view) else game.variant(view=baseline.view)
        return baseline.make(game, seed=seed, episode=episode, **settings), ParallelEnv(game)

    def random_quality(self, game: Any, episode: int) -> float:
        """`Score.random`. Override it where it can be worked out exactly."""
        episodes = sample_episodes(game, self.random_samples, 0, episode)
        blind = game.variant(view="index") if game.view == "candidates" else game  # the cheapest to show
        return float(self.qualities(RandomPolicy(game.action_space), ParallelEnv(blind), episodes).mean())

    def rule_qualities(self, game: Any, episode: int) -> dict[str, float]:
        """The quality of each rule, for `Score.rules`."""
        episodes = sample_episodes(game, self.rule_samples, 0, episode)
        return {
            name: float(self.qualities(*self.baseline(name, game, episode=episode), episodes).mean())
            for name, baseline in self.baselines_for(game).items()
            if not baseline.reads_problem
        }

    # What commands and sweeps ask.

    def composing(self, game: Any) -> Composing:
        """The learners that suit this game, and their budget."""
        return Composing({"q-learning": {}}, 5000)

    def is_stationary(self, game: Any) -> bool:
        """Whether every episode has the same optimum."""
        return True

    def return_is_quality(self, game: Any) -> bool:
        """Whether the agents' mean return in training can be set against the optimum."""
        return type(self).qualities is Family.qualities and len(game.problems) == 1

    def episode_steps(self, game: Any) -> int:
        """The steps of a typical episode, which turn a baseline's budget into a moment of the clock."""
        return game.episode_length or game.max_cycles

    def run_metrics(self, scores: Sequence[Any]) -> dict[str, float]:
        """What only all the scores of a run show together, such as the time to recover from a change."""
        return {}

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


def family_of(subject: Any) -> Family | None:
    """The family of an env (wrapped or not), a game, a problem or a list of problems; None if it has none."""
    subject = subject[0] if isinstance(subject, list | tuple) and subject else subject
    subject = getattr(getattr(subject, "unwrapped", None), "game", subject)
    return next((_FAMILIES[kind]() for kind in type(subject).__mro__ if kind in _FAMILIES), None)


def families() -> list[Family]:
    """Those of the packages and modules imported so far."""
    return [kind() for kind in dict.fromkeys(_FAMILIES.values())]
