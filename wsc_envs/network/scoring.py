"""How the network game is solved and scored."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from servicezoo_core.family import Composing, Family
from servicezoo_core.game import Policy
from servicezoo_core.playing import Episodes, game_of, play, sample_episodes
from servicezoo_core.pools import SPLITS
from servicezoo_core.scores import Metric, Score, Table
from wsc_envs.network import solver
from wsc_envs.network.baselines import BASELINES, FixedBindings
from wsc_envs.network.composition import NetworkComposition
from wsc_envs.network.game import NetworkGame
from wsc_envs.network.problem import NetworkProblem
from wsc_envs.network.solver import DEFAULT_SECONDS, NetworkSolution


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class NetworkScore(Score):
    """A `Score` whose quality is the value of an episode's last binding.

    Attributes:
        service_value: The mean sum of the bound services' Eq. 3.
        transfer_cost: The mean cost of the edges. Quality is `service_value` less this.
        unsettled: The share of agents that changed their choice in the last round.
        composition: The last binding of the first episode that was played.

    Examples:
        >>> import pettingzoo, wsc_envs
        >>> env = pettingzoo.make("parallel", "wsc/network-v0")
        >>> score = wsc_envs.evaluate(wsc_envs.solve(env.game.problem).policy, env)
        >>> score.normalized, score.unsettled
        (1.0, 0.0)
    """

    service_value: float
    transfer_cost: float
    unsettled: float
    composition: NetworkComposition = dataclasses.field(compare=False)

    def metrics(self) -> dict[str, float]:
        return super().metrics() | {name: getattr(self, name) for name in NetworkFamily.metrics}

    def details(self) -> dict[str, Any]:
        parts = {name: getattr(self, name) for name in NetworkFamily.metrics}
        return {"composition": self.composition.services, "sites": self.composition.sites, **parts}

    def tables(self) -> list[Table]:
        parts = [[self.service_value, self.transfer_cost, self.quality]]
        return [
            Table("Composition", *self.composition.table()),
            Table("Value", ["services", "less transfers", "in all"], parts),
        ]

    def notes(self) -> list[str]:
        notes = list(self.composition.problem.notes)
        if self.stderr or len(self.game.problems) > 1:
            notes.append("The composition is that of one episode, and the numbers are means over all.")
        if 2 * abs(self.optimum) < self.optimum - self.random:
            notes.append("The optimum is near 0, which inflates the deviation. Compare normalized scores.")
        if not self.exact:
            notes.append("The solver did not finish, so the optimum is an upper bound.")
        return notes

    def figures(self) -> dict[str, Callable[[], Any]]:
        return {"composition": self.composition.plot}


class NetworkFamily(Family):
    """Network-aware composition: quality is the value of the last binding, whatever the reward.

    Examples:
        >>> import pettingzoo
        >>> family, game = NetworkFamily(), pettingzoo.make("parallel", "wsc/network-v0").game
        >>> 0 < family.evaluate(*family.baseline("take-turns", game)).normalized <= 1
        True
    """

    about = "One agent for each task, and a cost for data that moves between sites."
    game = NetworkGame
    problem = NetworkProblem
    baselines = BASELINES
    metrics: ClassVar[dict[str, Metric]] = {
        "service_value": Metric("Service value", ".3g", "The sum of the bound services' Eq. 3."),
        "transfer_cost": Metric("Transfer cost", ".3g", "Data x delay, summed over the edges."),
        "unsettled": Metric("Unsettled", ".1%", "The share of agents that moved in the last round."),
    }
    pools = SPLITS
    draws_problems = True

    def solve(self, problem: NetworkProblem, *, time_limit: float = DEFAULT_SECONDS) -> NetworkSolution:
        return solver.solve(problem, time_limit=time_limit)

    def optimal_policy(self, game: NetworkGame, episode: int = 0) -> Policy:
        """The solver's binding on each problem of the game."""
        return FixedBindings(
            [self.solution(game, at).composition.binding for at in range(len(game.problems))]
        )

    def qualities(self, policy: Policy, env: Any, episodes: Episodes) -> np.ndarray:
        return _last_rounds(policy, env, episodes)[0]

    def evaluate(
        self, policy: Policy, env: Any, *, samples: int = 32, seed: int = 0, episode: int | None = None
    ) -> NetworkScore:
        game, episode = game_of(env), self.moment(policy, env, episode)
        values, services, moved, binding = _last_rounds(
            policy, env, sample_episodes(game, samples, seed, episode)
        )
        return self.score(
            game,
            values,
            episode,
            NetworkScore,
            service_value=float(services.mean()),
            transfer_cost=float((services - values).mean()),
            unsettled=float(moved.mean()),
            composition=NetworkComposition(game.problems[0], binding),
        )

    def random_quality(self, game: NetworkGame, episode: int) -> float:
        return float(np.mean([problem.random_value() for problem in game.problems]))

    def return_is_quality(self, game: NetworkGame) -> bool:
        return game.reward_signal == "team" and len(game.problems) == 1

    def composing(self, game: NetworkGame) -> Composing:
        """Each agent is a bandit on its own reward, which rises exactly when the team's value does."""
        episodes = math.ceil(min(160_000, 32_000_000 / len(game.agents)) / game.episode_length)
        cooling = {"start": 1.0, "end": 0.01, "episodes": episodes}
        alpha = 0.1 if game.reward_signal == "individual" else 0.02  # the team's reward is far noisier
        settings = {"gamma": 0.0, "alpha": alpha, "epsilon": cooling}
        return Composing({"q-learning": settings}, episodes, env={"reward": "individual"})


def _last_rounds(policy: Policy, env: Any, episodes: Episodes) -> tuple[np.ndarray, ...]:
    """Each episode's value, its services' part of that and its share of movers; and the first's binding."""
    values, services, moved = np.zeros((3, len(episodes.seeds)))
    binding = np.zeros(0, np.int64)
    for turn in play(policy, env, episodes, stepwise=False):
        (model, state, _, frame), envs, rows = turn.world, turn.envs[turn.ended], turn.episodes[turn.ended]
        choices = state.choice[envs]
        values[rows] = state.value[envs]
        services[rows] = model.values[state.problem[envs, None], np.arange(choices.shape[1]), choices].sum(
            axis=1
        )
        moved[rows] = state.moved[envs].mean(axis=1) * (frame.cycles[envs] > 1)
        if 0 in rows:
            binding = choices[0]
    return values, services, moved, binding
