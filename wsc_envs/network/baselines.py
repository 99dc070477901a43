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
    """A best response to the neighbours, which anneals from a noisy one. Each pair is (at first, at last).

    Args:
        chance: That an agent responds in a round, and does not keep its last choice.
        temperature: Of logit noise. The first round and the last have none.
        memory: How far it responds to `mean_edge_cost` in place of `edge_cost`, as in fictitious play.
        edge_weight: How much the edges' cost counts against the service's value.
        restlessness: A penalty on the last choice, for each unit of `load`. It falls to 0.
        site_first: A penalty on `site_rank`, for each unit of `load`. It halves in each round.
    """

    def __init__(
        self,
        game: NetworkGame,
        *,
        seed: int = 0,
        episode: int = 0,
        chance: tuple[float, float] = (0.6, 0.6),
        temperature: tuple[float, float] = (0.0, 0.0),
        edge_weight: tuple[float, float] = (1.0, 1.0),
        memory: float = 0.0,
        restlessness: float = 0.0,
        site_first: float = 0.0,
    ) -> None:
        super().__init__(game, seed=seed)
        self.schedules = np.array([chance, temperature, edge_weight], np.float32)
        self.memory, self.restlessness = number("memory", memory), number("restlessness", restlessness)
        self.site_first = number("site_first", site_first)

    def preference(self, seen: dict[str, np.ndarray]) -> np.ndarray:
        last = min(self.game.rounds, self.game.max_cycles) - 1
        now, shape = round(float(seen["elapsed"].max()) * self.game.rounds), seen["value"].shape
        gone = now / max(last, 1)
        chance, temperature, edge_weight = self.schedules @ np.array([1 - gone, gone], np.float32)
        cost = seen["edge_cost"] + self.memory * (seen["mean_edge_cost"] - seen["edge_cost"])
        bias = (
            self.site_first * 0.5**now * seen["site_rank"] + self.restlessness * (1 - gone) * seen["chosen"]
        )
        gain = seen["value"] - edge_weight * cost - seen["load"] * bias
        if 0 < now < last and temperature > 0:
            gain -= temperature * np.log(self.rng.standard_exponential(shape, np.float32) + 1e-30)
        keeps = (self.rng.random((*shape[:2], 1)) >= chance) & (now > 0)
        return np.where(keeps, seen["chosen"], gain)


def _rule(kind: type[_Rule], about: str, **settings: Any) -> Baseline:
    return Baseline(functools.partial(kind, **settings), about, "candidates")


# The settings were tuned at 100 tasks, on problem seeds of 1000 and up.
BASELINES = {
    "greedy": _rule(BestService, "Each agent takes its best service."),
    "single-site": _rule(SingleSite, "All gather at the best single site."),
    "best-response": _rule(BestResponse, "Each agent answers its neighbours' last choices, with chance 0.6."),
    "annealed": _rule(
        BestResponse, "Best response with logit noise that cools.", chance=(0.7, 0.6), temperature=(0.2, 0.0)
    ),
    "fictitious-play": _rule(
        BestResponse,
        "Annealed best response to the running mean of the edges' costs, from the best sites.",
        chance=(0.9, 0.67),
        temperature=(0.1, 0.0),
        edge_weight=(0.7, 2.3),
        memory=0.88,
        restlessness=0.07,
        site_first=0.2,
    ),
}
