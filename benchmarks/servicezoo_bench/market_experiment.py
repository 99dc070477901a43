"""The experiment of Gomes and Kowalczyk (AAMAS 2007). `market_claims` judges it."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

import agents
import ipa_envs
from ipa_envs import STATIC_CLIENTS, DemandFunction, Market, Score, Tournament, Welfare
from ipa_envs.allocations import TooLargeError
from ipa_envs.market import as_market
from servicezoo_bench.market_claims import CLAIMS, Teams, equal_share, mean_or_nan
from servicezoo_core.checks import whole
from servicezoo_core.streams import checked_seed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PAPER_EPISODES = 1_000_000
PAPER_SNAPSHOT = 450_000
PAPER_RUNS = 4
PAPER_EPSILON = 0.4
N_SNAPSHOTS = 20
MAX_RUNS = 32
UNTRAINED, CONSTANT = "untrained", "constant"


@dataclass(frozen=True, eq=False)
class Run:
    """One team of clients, trained together. `learn` returns one."""

    untrained: list[DemandFunction]  # one for each agent
    snapshots: dict[int, list[DemandFunction]]  # by episode
    rounds: int  # played in training
    score: Score  # of the last greedy policy, in the env where it learnt
    learner: dict[str, Any]


def snapshot_episodes(episodes: int) -> list[int]:
    """The episodes after which demand functions are kept."""
    every = max(whole("episodes", episodes, 1) // N_SNAPSHOTS, 1)
    return [*range(every, episodes, every), episodes]


def team_epsilon(n_agents: int) -> float:
    """The paper's epsilon for two agents. Ours for more: rounds in which nobody explores stay as common.

    One random demand nearly always spoils a clearing, and at 0.4 eight agents avoid one in 2% of rounds.
    """
    return min(round(1 - (1 - PAPER_EPSILON) ** (2 / n_agents), 6), PAPER_EPSILON)


def learn(market: Market, episodes: int, seed: int, *, progress: bool | None = False, **settings: Any) -> Run:
    """Train `JointQLearning`, which takes `settings`, and read its demand functions along the way."""
    env, kept = ipa_envs.parallel_env(market), snapshot_episodes(episodes)
    settings.setdefault("epsilon", team_epsilon(len(env.possible_agents)))
    clients = agents.JointQLearning(env, seed=seed, **settings)

    def read(policy: Any) -> list[DemandFunction]:
        return ipa_envs.demand_functions(policy, env)

    untrained = read(clients.policy)
    history = agents.train(
        clients, env, episodes, seed=seed, evaluate=read, eval_every=kept[0], progress=progress
    )
    score = ipa_envs.evaluate(clients.policy, env)
    snapshots = {evaluation.episode: evaluation.result for evaluation in history.evaluations}
    return Run(untrained, snapshots, history.steps, score, clients.describe())


@dataclass(frozen=True, eq=False, repr=False)
class Experiment:
    """What `run_experiment` returns: the trained teams, their tournament, and the optimum."""

    market: Market
    seed: int
    episodes: int
    snapshot: int  # the episode whose demand functions play
    runs: list[Run]
    learners: dict[str, list[DemandFunction]]  # L1, L2, ...: each one function, or one for each seat
    static: list[str]
    tournament: Tournament  # of the learners' trends, the static clients and two baselines
    untrained: Tournament  # of one entrant from each run, before training
    optimum: Welfare

    def __repr__(self) -> str:
        welfare = f"welfare {self.pairings()['learners'].usw:.4g} of {self.optimum.usw:.4g}"
        return f"Experiment({len(self.runs)} x {self.episodes:,} episodes, {welfare})"

    def curves(self) -> list[DemandFunction]:
        """The learnt functions whose trends play."""
        return [function for functions in self.learners.values() for function in functions]

    def after_and_before(self) -> tuple[Teams, Teams]:
        """Each run's demand functions at `snapshot`, and before training."""
        return [run.snapshots[self.snapshot] for run in self.runs], [run.untrained for run in self.runs]

    def pairings(self) -> dict[str, Welfare]:
        """The mean welfare of each kind of pairing."""
        return {
            "learners": self.tournament.welfare(self.learners),
            "mixed": self.tournament.welfare(self.learners, self.static),
            "static": self.tournament.welfare(self.static),
            UNTRAINED: self.untrained.welfare(),
            CONSTANT: self.tournament.welfare(CONSTANT),
        }

    def summary(self) -> dict[str, Any]:
        """The results as plain values."""
        played, paper = self.tournament, [*self.learners, *self.static]
        welfare = self.pairings() | {"optimum": self.optimum}
        return {
            "market": self.market.describe(),
            "learner": self.runs[0].learner,
            "seed": self.seed,
            "runs": len(self.runs),
            "episodes": self.episodes,
            "snapshot": self.snapshot,
            "rounds_per_episode": float(np.mean([run.rounds for run in self.runs])) / self.episodes,
            "cleared": played.cleared(self.learners),
            "surplus": float(np.mean([match.surplus for match in played.between(self.learners)])),
            "welfare": {kind: values._asdict() for kind, values in welfare.items()},
            "revenue": float(np.mean([match.revenue for match in played.between(self.learners)])),
            "equilibrium": _equilibrium(self.market),
            "utility": {name: played.utility(name, paper) for name in played.names},
            "greedy_play": {
                "cleared": float(np.mean([run.score.cleared for run in self.runs])),
                "usw": float(np.mean([run.score.welfare.usw for run in self.runs])),
                "revenue": float(np.mean([run.score.revenue for run in self.runs])),
            },
            "best_response_gain": best_response_gain(self),
            "instability": instability(self),
            "claims": {name: measure(self).describe() for name, measure in CLAIMS.items()},
        }

    def details(self) -> dict[str, Any]:
        """What lies behind the summary, as plain values: each match, and each snapshot's demands."""
        return {
            "matches": self.tournament.records(),
            "prices": [resource.prices().tolist() for resource in self.market.resources],
            "curves": {function.name: function.demands.tolist() for function in self.curves()},
            "snapshots": [
                {"run": index, "episode": episode, "demands": [one.demands.tolist() for one in team]}
                for index, run in enumerate(self.runs)
                for episode, team in run.snapshots.items()
            ],
        }


def _equilibrium(market: Market) -> dict[str, Any] | None:
    """The other yardstick: the paper's optimum counts payments as lost, and so picks the price 0."""
    try:
        found = ipa_envs.competitive_equilibrium(market)
    except TooLargeError:
        return None
    price = np.asarray(found.price).tolist()
    return {
        "price": price,
        "welfare": found.welfare._asdict(),
        "revenue": found.revenue,
        "regret": found.regret,
    }


def _choose(
    market: Market, teams: list[list[DemandFunction]], random: np.random.Generator
) -> dict[str, list[DemandFunction]]:
    """As many entrants as runs: drawn from all agents, as in the paper, or whole teams if clients differ."""
    if market.symmetric:
        everyone = [function for team in teams for function in team]
        drawn = sorted(random.choice(len(everyone), len(teams), replace=False))
        return {f"L{k}": [everyone[index].renamed(f"L{k}")] for k, index in enumerate(drawn, 1)}
    return {f"L{k}": [one.renamed(f"L{k} {one.name}") for one in team] for k, team in enumerate(teams, 1)}


def _entrant(market: Market, functions: list[DemandFunction]) -> Any:
    return functions[0].trend() if market.symmetric else [function.trend() for function in functions]


def run_experiment(
    market: Market | None = None,
    *,
    episodes: int = PAPER_EPISODES,
    runs: int = PAPER_RUNS,
    seed: int = 0,
    snapshot: int | None = None,
    progress: bool | None = False,
    **settings: Any,
) -> Experiment:
    """Train `runs` teams, fit trends, and play the tournament. The defaults are the paper's.

    Args:
        market: By default, the paper's.
        episodes: In each run.
        runs: The teams to train. As many learners play.
        seed: Fixes the whole experiment.
        snapshot: The episode whose functions play: 450,000 in a run of the paper's length, else the last.
        progress: As in `agents.train`.
        **settings: For `agents.JointQLearning`, whose epsilon is by default `team_epsilon`.

    Returns:
        The experiment. Its `summary()` is what `servicezoo market --json` prints.

    Examples:
        >>> from servicezoo_bench.market_experiment import run_experiment
        >>> list(run_experiment(episodes=100, runs=2).learners)
        ['L1', 'L2']
    """
    market, kept, seed = as_market(market), snapshot_episodes(episodes), checked_seed(seed)
    if snapshot is None:
        snapshot = PAPER_SNAPSHOT if episodes == PAPER_EPISODES else episodes
    if snapshot not in kept:
        raise ValueError(f"snapshot must be a multiple of {kept[0]:,} or the last episode, not {snapshot}")
    random = np.random.default_rng(seed)
    seeds = random.integers(2**62, size=whole("runs", runs, 1, MAX_RUNS)).tolist()
    # What the market cannot do should fail now, not after the training.
    optimum = ipa_envs.optimal_welfare(market)
    ipa_envs.tournament(market, STATIC_CLIENTS)

    trained = [learn(market, episodes, one, progress=progress, **settings) for one in seeds]
    learners = _choose(market, [run.snapshots[snapshot] for run in trained], random)
    # Whether one untrained trend clears against itself is a toss-up, so several play each other.
    novices = {f"U{k}": _entrant(market, run.untrained) for k, run in enumerate(trained, 1)}
    share = equal_share(market)
    entrants = {
        **{name: _entrant(market, functions) for name, functions in learners.items()},
        **STATIC_CLIENTS,
        UNTRAINED: novices["U1"],
        CONSTANT: ipa_envs.ConstantDemand(share if len(share) > 1 else float(share[0])),
    }
    played = ipa_envs.tournament(market, entrants), ipa_envs.tournament(market, novices)
    return Experiment(
        market, seed, episodes, snapshot, trained, learners, [*STATIC_CLIENTS], *played, optimum
    )


def instability(experiment: Experiment) -> float:
    """The mean change of a demand from one snapshot to the next, in the second half of training."""
    changes = []
    for run in experiment.runs:
        late = [team for episode, team in run.snapshots.items() if 2 * episode >= experiment.episodes]
        for before, after in itertools.pairwise(late):
            changes += [np.abs(a.demands - b.demands).mean() for a, b in zip(before, after, strict=True)]
    return mean_or_nan(changes)


def best_response_gain(experiment: Experiment) -> float:
    """The utility that the first agent could gain by leaving its team's trends, as a mean over runs."""
    market = experiment.market
    teams = [[one.trend() for one in run.snapshots[experiment.snapshot]] for run in experiment.runs]
    return mean_or_nan([ipa_envs.best_response(market, team, market.free_seats[0]).gain for team in teams])


# The paper's Figures 1 to 3.
FIGURES: dict[str, Callable[[Experiment], "Figure"]] = {
    "demand_functions.png": lambda done: ipa_envs.plot_demands(done.curves()[:16]),
    "utilities.png": lambda done: done.tournament.only([*done.learners, *done.static]).plot(),
    "welfare.png": lambda done: ipa_envs.plot_welfare(done.pairings(), done.optimum),
}
