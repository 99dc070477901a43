"""Policies that need no training. The rules read the candidates view, and nothing else."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from servicezoo_core.checks import number
from servicezoo_core.family import Baseline
from servicezoo_core.policies import BatchPolicy, Observed
from wsc_envs.network.game import NetworkGame


class FixedBindings(BatchPolicy):
    """Plays one binding on each problem of a game."""

    def __init__(self, bindings: Sequence[np.ndarray]) -> None:
        self.bindings = np.array(bindings)

    def act(self, observed: Observed) -> np.ndarray:
        if len(self.bindings) == 1:
            return self.bindings.repeat(len(observed.observations), axis=0)
        return self.bindings[observed.info["problem"][:, 0]]


class _Rule(BatchPolicy):
    """Takes the legal candidate of the highest `preference`."""

    def __init__(self, game: NetworkGame, *, seed: int = 0, episode: int = 0) -> None:
        self.game, self.rng = game, np.random.default_rng(seed)

    def act(self, observed: Observed) -> np.ndarray:
        game, seen = self.game, observed.observations
        n_own, each = len(game.agent_features), len(game.candidate_features)
        # Each is [env, agent, candidate], or [env, agent, 1] for the agent's own.
        features = {name: seen[..., place:-n_own:each] for place, name in enumerate(game.candidate_features)}
        features |= {name: seen[..., place - n_own, None] for place, name in enumerate(game.agent_features)}
        return np.where(observed.masks, self.preference(features), -np.inf).argmax(axis=-1)  # type: ignore[arg-type]

    def preference(self, seen: dict[str, np.ndarray]) -> np.ndarray:
        raise NotImplementedError


class BestService(_Rule):
    """Each agent takes its best service, wherever it runs."""

    def preference(self, seen: dict[str, np.ndarray]) -> np.ndarray:
        return seen["value"]


class SingleSite(_Rule):
    """All go to the best single site; a task with no candidate there goes to the next best, and so on."""

    def preference(self, seen: dict[str, np.ndarray]) -> np.ndarray:
        return np.tanh(seen["value"], dtype=float) - 1e4 * seen["site_rank"]


class BestResponse(_Rule):
    """A best response to the neighbours' last choices. Each pair is (in the first round, in the last).

    Args:
        chance: That an agent responds in a round, and does not keep its last choice. Past 1, it is sure.
        takes_turns: Whether it responds only when it has the `turn`.
        temperature: Of logit noise, where it is above 0. The first round has none.
        edge_weight: How much the edges' cost counts against the service's value.
        memory: How far it responds to `mean_edge_cost` in place of `edge_cost`, as in fictitious play.
        restlessness: A penalty on the last choice, for each unit of `load`. It falls to 0.
        site_first: A penalty on `site_rank`, for each unit of `load`. It falls to a third in each round.
    """

    def __init__(
        self,
        game: NetworkGame,
        *,
        seed: int = 0,
        episode: int = 0,
        chance: tuple[float, float] = (1.0, 1.0),
        takes_turns: bool = False,
        temperature: tuple[float, float] = (0.0, 0.0),
        edge_weight: tuple[float, float] = (1.0, 1.0),
        memory: float = 0.0,
        restlessness: float = 0.0,
        site_first: float = 0.0,
    ) -> None:
        super().__init__(game, seed=seed)
        self.schedules = np.array([chance, temperature, edge_weight], np.float32)
        self.takes_turns, self.memory = takes_turns, number("memory", memory)
        self.restlessness = number("restlessness", restlessness)
        self.site_first = number("site_first", site_first)

    def preference(self, seen: dict[str, np.ndarray]) -> np.ndarray:
        now, shape = round(float(seen["elapsed"].max()) * self.game.rounds), seen["value"].shape
        gone = now / max(min(self.game.rounds, self.game.max_cycles) - 1, 1)
        chance, temperature, edge_weight = self.schedules @ np.array([1 - gone, gone], np.float32)
        cost = seen["edge_cost"] + self.memory * (seen["mean_edge_cost"] - seen["edge_cost"])
        bias = (
            self.site_first * 3.0**-now * seen["site_rank"] + self.restlessness * (1 - gone) * seen["chosen"]
        )
        gain = seen["value"] - edge_weight * cost - seen["load"] * bias
        if now == 0:
            return gain
        if temperature > 0:
            gain -= temperature * np.log(self.rng.standard_exponential(shape, np.float32) + 1e-30)
        responds = (self.rng.random((*shape[:2], 1)) < chance) & (seen["turn"] >= self.takes_turns)
        return np.where(responds, gain, seen["chosen"])


def _rule(kind: type[_Rule], about: str, **settings: Any) -> Baseline:
    return Baseline(functools.partial(kind, **settings), about, "candidates")


# The settings were tuned at 100 tasks, on problem seeds of 1000 and up.
BASELINES = {
    "greedy": _rule(BestService, "Each agent takes its best service."),
    "single-site": _rule(SingleSite, "All gather at the best single site."),
    "best-response": _rule(
        BestResponse, "Each agent answers its neighbours' last choices, with chance 0.6.", chance=(0.6, 0.6)
    ),
    "annealed": _rule(
        BestResponse,
        "Best response with logit noise that cools.",
        chance=(0.6, 0.67),
        temperature=(0.17, -0.05),
    ),
    "fictitious-play": _rule(
        BestResponse,
        "Best response to the running mean of the edges' costs, starting from the best sites.",
        chance=(1.2, 0.73),
        edge_weight=(1.25, 1.7),
        memory=1.25,
        restlessness=0.07,
        site_first=0.07,
    ),
    "take-turns": _rule(
        BestResponse,
        "Neighbours respond in alternate rounds, starting from the best sites, and restless at first.",
        takes_turns=True,
        edge_weight=(0.35, 0.85),
        memory=0.3,
        restlessness=0.33,
        site_first=0.7,
    ),
}
