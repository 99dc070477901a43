"""The market paper's whole experiment, as one run."""

from typing import Any

import agents
from ipa_envs import Market
from servicezoo_bench import market_experiment
from servicezoo_bench.jobs.envs import game_in
from servicezoo_bench.jobs.scorers import Scores
from servicezoo_bench.jobs.trainers import Trainer
from servicezoo_core.checks import UnsupportedEnv, choice
from servicezoo_core.scores import deviation

MARKET_EXPERIMENT = "market-experiment"
_OWN_SETTINGS = ("runs", "snapshot")


class MarketExperiment(Trainer):
    """It has no curve. Its metrics are those of the learners' fitted trends in the ordinary market."""

    metrics: Scores
    details: dict[str, Any]
    exact: bool

    def check(self) -> None:
        if not isinstance(getattr(game_in(self.env), "market", None), Market):
            raise UnsupportedEnv(f"{MARKET_EXPERIMENT} needs a market env")
        if self.budget.unit != "episodes":
            raise ValueError(f"{MARKET_EXPERIMENT} needs a budget of episodes")
        for key in self.settings:
            choice(f"{MARKET_EXPERIMENT} setting", key, [*_OWN_SETTINGS, *agents.JointQLearning.defaults])
        learning = {key: value for key, value in self.settings.items() if key not in _OWN_SETTINGS}
        agents.JointQLearning(self.env, **learning)

    def run(self) -> None:
        market = self.env.unwrapped.game.market
        done = market_experiment.run_experiment(
            market, episodes=self.budget.limit, seed=self.seed, **self.settings
        )
        summary, (usw, esw, nash), best = done.summary(), done.pairings()["learners"], done.optimum.usw
        self.metrics = {"deviation": deviation(usw, best), "quality": usw, "optimum": best}
        self.metrics |= {"esw": esw, "nash": nash, "cleared": summary["cleared"], "episodes": done.episodes}
        self.metrics["revenue"] = summary["revenue"]
        self.details = summary | {key: done.details()[key] for key in ("matches", "prices", "curves")}
        self.described, self.exact = summary["learner"], done.runs[0].score.exact
