"""Any policy's welfare against the optimum, and who gets it."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

from servicezoo_core.family import Baseline, Composing, Family
from servicezoo_core.game import Policy
from servicezoo_core.io.display import new_figure
from servicezoo_core.playing import Episodes, game_of, play, sample_episodes
from servicezoo_core.pools import SPLITS
from servicezoo_core.scores import Metric, Score, Table
from wsc_envs.marketplace import solver, viewer
from wsc_envs.marketplace.baselines import BASELINES
from wsc_envs.marketplace.game import MarketplaceGame
from wsc_envs.marketplace.problem import MarketplaceProblem
from wsc_envs.marketplace.rules import NONE

_CALL_COLUMNS = ("client", "task", "service", "share", "value", "payment")
_COMPOSING_TRIES, _COMPOSING_STEPS = 1000, 3 * 10**7


class _Record(NamedTuple):
    """What `evaluate` saw."""

    values: np.ndarray  # [episode, client]
    payments: np.ndarray  # [episode, client]
    welfare: np.ndarray  # [round], the mean over episodes
    calls: list[list[Any]]  # in the first episode, each client's last call at each task
    last_round: viewer.Round  # of the first episode


def _record(policy: Policy, env: Any, episodes: Episodes) -> _Record:
    game = game_of(env)
    values, payments = np.zeros((2, len(episodes.seeds), len(game.agents)))
    welfare, clients = np.zeros(game.episode_length), np.arange(len(game.agents))
    problem = game.problems[episodes.problems[0]]
    last_calls = np.full((len(clients), len(problem.tasks), 4), np.nan)
    for turn in play(policy, env, episodes):
        if not turn.stepped:
            continue
        _, state, info, frame = turn.world
        first, value = turn.envs[0], info.value[turn.envs]
        values[turn.episodes] += value
        payments[turn.episodes] += info.payment[turn.envs]
        welfare[frame.cycles[first] - 1] += value.sum() / len(values)
        if turn.episodes[0] == 0:
            visits = (info.task[first] - 1) % len(problem.tasks), clients
            outcome = state.called[first][visits], state.share[first][visits], value[0], info.payment[first]
            last_calls[visits[::-1]] = np.column_stack(outcome)
            if turn.ended[0]:
                last_round = viewer.round_of(game.problems, turn.world, first)

    calls, starts = [], np.cumsum(problem.counts) - problem.counts
    for client, task in np.argwhere(~np.isnan(last_calls[:, :, 0])).tolist():
        called, *outcome = last_calls[client, task].tolist()
        service = None if called == NONE else problem.services.name(starts[task] + int(called))
        calls.append([game.agents[client], problem.tasks[task], service, *outcome])
    return _Record(values, payments, welfare, calls, last_round)


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class MarketplaceScore(Score):
    """A `Score` whose quality is an episode's welfare: share x value, summed over clients and rounds.

    Attributes:
        surplus: The part of the welfare that the clients keep.
        revenue: The part that they pay to the providers.
        worst_off: The lowest surplus of any client in an episode.

    Examples:
        >>> import pettingzoo, wsc_envs
        >>> from wsc_envs.marketplace import solve
        >>> env = pettingzoo.make("parallel", "wsc/marketplace-v0")
        >>> score = wsc_envs.evaluate(solve(env.game.problem).policy, env)
        >>> score.normalized, score.revenue
        (1.0, 0.0)
    """

    game: MarketplaceGame = dataclasses.field(compare=False)
    surplus: float
    revenue: float
    worst_off: float
    record: _Record = dataclasses.field(compare=False)

    def _division(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in MarketplaceFamily.metrics}

    def metrics(self) -> dict[str, float]:
        return super().metrics() | self._division()

    def details(self) -> dict[str, Any]:
        calls = [dict(zip(_CALL_COLUMNS, call, strict=True)) for call in self.record.calls]
        return self._division() | {"composition": calls}

    def notes(self) -> list[str]:
        also = ", and what every service really delivers" if self.game.has_hidden_qos else ""
        return [f"The optimum is that of a planner who knows every client's weights{also}."]

    def tables(self) -> list[Table]:
        division = [[MarketplaceFamily.metrics[name].label, one] for name, one in self._division().items()]
        return [
            Table(
                "Each client's last call at each task, in the first episode", _CALL_COLUMNS, self.record.calls
            ),
            Table("Who gets the welfare", ("", "in an episode"), division),
        ]

    def figures(self) -> dict[str, Callable[[], Any]]:
        def welfare() -> Any:
            family, indices = MarketplaceFamily(), range(len(self.game.problems))
            optimum = np.mean([family.solution(self.game, index).welfare for index in indices], axis=0)
            return viewer.welfare_figure(self.record.welfare, optimum, self.random)

        return {
            "marketplace": lambda: viewer.draw_round(self.record.last_round, new_figure()),
            "welfare": welfare,
        }


class MarketplaceFamily(Family):
    """How marketplaces are solved and scored."""

    about = "Clients with private weights compose from shared services, which the IPA rule prices"
    game = MarketplaceGame
    problem = MarketplaceProblem
    baselines: ClassVar[Mapping[str, Baseline]] = BASELINES
    metrics: ClassVar[Mapping[str, Metric]] = {
        "surplus": Metric(
            "clients' surplus", ".4g", "The part of an episode's welfare that the clients keep."
        ),
        "revenue": Metric("providers' revenue", ".4g", "What the clients pay in an episode."),
        "worst_off": Metric("worst-off client", ".4g", "The lowest surplus of any client in an episode."),
    }
    pools = SPLITS
    draws_problems = True

    def solve(self, problem: MarketplaceProblem, rounds: int = solver.ROUNDS) -> solver.MarketplaceSolution:
        return solver.solve(problem, rounds)

    def solution(self, game: MarketplaceGame, index: int = 0, episode: int = 0) -> solver.MarketplaceSolution:
        return dataclasses.replace(super().solution(game, index), rounds=game.episode_length)

    def baselines_for(self, game: MarketplaceGame) -> Mapping[str, Baseline]:
        return {name: rule for name, rule in BASELINES.items() if name != "remember" or game.has_hidden_qos}

    def random_quality(self, game: MarketplaceGame, episode: int) -> float:
        return float(
            np.mean([solver.random_welfare(problem, game.episode_length) for problem in game.problems])
        )

    def qualities(self, policy: Policy, env: Any, episodes: Episodes) -> np.ndarray:
        return _record(policy, env, episodes).values.sum(axis=1)

    def evaluate(
        self, policy: Policy, env: Any, *, samples: int = 32, seed: int = 0, episode: int | None = None
    ) -> MarketplaceScore:
        game, episode = game_of(env), self.moment(policy, env, episode)
        record = _record(policy, env, sample_episodes(game, samples, seed, episode))
        surplus = record.values - record.payments
        score = self.score(
            game,
            record.values.sum(axis=1),
            episode,
            MarketplaceScore,
            surplus=float(surplus.sum(axis=1).mean()),
            revenue=float(record.payments.sum(axis=1).mean()),
            worst_off=float(surplus.min(axis=1).mean()),
            record=record,
        )
        # The env and the solver add the same terms in different orders.
        is_optimal = np.isclose(score.quality, score.optimum, rtol=1e-11, atol=0)
        return dataclasses.replace(score, quality=score.optimum) if is_optimal else score

    def return_is_quality(self, game: MarketplaceGame) -> bool:
        return game.reward_signal == "team" and len(game.problems) == 1

    def composing(self, game: MarketplaceGame) -> Composing:
        """Each client is an optimistic bandit at each task, with a step size that suits the budget."""
        n_services = game.model.capacity.shape[1]
        tries = game.episode_length / n_services  # of each service by a client, in an episode
        episodes = math.ceil(
            min(_COMPOSING_TRIES / tries, _COMPOSING_STEPS / len(game.agents) / game.episode_length)
        )
        alpha = min(round(30 / min(episodes * tries, _COMPOSING_TRIES), 3), 0.5)
        hope = round(game.highest_value, 3)
        settings = {"gamma": 0.0, "alpha": alpha, "epsilon": 0.02, "initial_value": hope, "own_reward": True}
        return Composing({"q-learning": settings}, episodes)
