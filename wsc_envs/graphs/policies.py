"""Policies that need no training: a solver's table of actions, and rules on the advertised QoS."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from servicezoo_core.adapters.parallel import split_mask
from servicezoo_core.checks import number, whole
from servicezoo_core.jit import compiled
from servicezoo_core.policies import BatchPolicy, Observed
from wsc_envs.graphs.game import CompositionGame
from wsc_envs.graphs.generators import count_lures
from wsc_envs.graphs.model.tables import advertised
from wsc_envs.graphs.problem import Problem
from wsc_envs.graphs.rules import State


class PlanPolicy(BatchPolicy):
    """Plays `plans[problem, agent, node]` in `evaluate`, which tells it where the agents stand."""

    def __init__(self, plans: np.ndarray, episode: int) -> None:
        self.plans, self.episode = plans, episode
        self.told: State | None = None

    def _rows(self, agents: np.ndarray, is_whole_team: bool) -> np.ndarray:
        n_rows = self.plans.shape[1]
        if n_rows > 1 and (agents.max() >= n_rows or (is_whole_team and len(agents) != n_rows)):
            raise ValueError(f"this policy routes {n_rows} agents: solve with the env's n_agents")
        return agents % n_rows

    def _nodes(self, seen: np.ndarray, masks: np.ndarray | None) -> np.ndarray:
        raise ValueError(
            "an observation does not say which problem of a pool it is of: use wsc_envs.evaluate"
        )

    def act(self, observed: Observed) -> np.ndarray:
        if self.told is not None:
            return self._told_actions(self.told)
        nodes = self._nodes(observed.observations, observed.masks)
        return self.plans[0, self._rows(np.arange(nodes.shape[1]), True), nodes]

    def _told_actions(self, state: State) -> np.ndarray:
        rows = self._rows(np.arange(state.node.shape[1]), True)
        return self.plans[state.problem[:, None], rows, state.node]

    def __call__(
        self, observations: Mapping[Any, Any], infos: Any = None, state: Any = None
    ) -> dict[Any, int]:
        agents = np.array([int(agent.rpartition("_")[2]) for agent in observations])
        if self.told is not None:
            return dict(zip(observations, self._told_actions(self.told)[0, agents].tolist(), strict=True))
        parts = [split_mask(seen, (infos or {}).get(agent)) for agent, seen in observations.items()]
        seen, masks = zip(*parts, strict=True)
        nodes = self._nodes(np.array([seen]), None if masks[0] is None else np.array([masks]))[0]
        return dict(zip(observations, self.plans[0, self._rows(agents, False), nodes].tolist(), strict=True))


class TablePolicy(PlanPolicy):
    """Plays `actions[agent, node]` on one problem. One row serves all agents.

    In `evaluate` it works under any observation wrapper. Elsewhere it reads the problem's own views, and
    refuses other observations.

    Attributes:
        episode: The moment of the problem's clock that it was made for.
    """

    def __init__(self, problem: Problem, actions: np.ndarray, episode: int) -> None:
        super().__init__(actions[None], episode)
        self.problem, self.actions = problem, actions

    def _nodes(self, seen: np.ndarray, masks: np.ndarray | None) -> np.ndarray:
        """The nodes [env, agent] of which `seen` is exactly one of the views."""
        problem, n_nodes = self.problem, self.problem.n_states
        is_index = seen.dtype.kind in "iu" and (seen.ndim == 2 or (seen.ndim == 3 and masks is not None))
        is_box = seen.dtype.kind == "f" and seen.ndim == 3 and np.isfinite(seen).all()
        parts = seen.reshape(*seen.shape[:2], -1) if is_index else None
        if is_box and seen.shape[2] == problem.n_actions * len(problem.attributes) + 1:
            nodes = np.rint(seen[:, :, -1].clip(0, 1) * (n_nodes - 1)).astype(np.int64)
            if np.array_equal(
                seen, advertised(problem.tables, np.zeros(len(seen), int), nodes, problem.n_actions)
            ):
                return nodes
        if is_box and seen.shape[2] % n_nodes == 0:
            one_hots = seen.reshape(*seen.shape[:2], -1, n_nodes)
            if np.array_equal(one_hots, one_hots.argmax(axis=3)[..., None] == np.arange(n_nodes)):
                parts = one_hots.argmax(axis=3)
        fits = masks is None or masks.shape[2:] == (problem.n_actions,)
        if parts is not None and fits and parts.min() >= 0 and parts.max() < n_nodes:
            nodes, agents = parts[:, :, 0], np.arange(parts.shape[1])
            own_first = np.argsort(agents != agents[:, None], kind="stable")
            if parts.shape[2] == 1 or np.array_equal(parts, nodes[:, own_first]):
                return nodes
        raise ValueError(
            f"these observations are no view of {problem!r}. Under an observation wrapper, pass this policy "
            "itself to wsc_envs.evaluate, or play it on env.unwrapped."
        )

    def __repr__(self) -> str:
        return f"TablePolicy({self.problem!r}, episode={self.episode})"


class BestAdvertised(BatchPolicy):
    """Takes the legal service with the best Eq. 3 in the "candidates" view."""

    def __init__(self, game: CompositionGame, *, seed: int = 0, episode: int = 0) -> None:
        self.game, self.episode = game, episode
        self.weights = np.array(list(game.weights.values()), np.float32)

    def merits(self, qos: np.ndarray) -> np.ndarray:
        """Each candidate's lead over the worst possible service, from its scaled attributes."""
        return qos @ self.weights - self.weights.clip(max=0).sum()

    def choose(self, merits: np.ndarray, observed: Observed) -> np.ndarray:
        """The actions, from merits [env, agent, action] that are -inf where masked."""
        return merits.argmax(axis=2)

    def act(self, observed: Observed) -> np.ndarray:
        masks: Any = observed.masks
        qos = observed.observations[:, :, :-1].reshape(*masks.shape, -1)
        return self.choose(np.where(masks, self.merits(qos), -np.inf), observed)


class BestWithRetries(BestAdvertised):
    """Counts the failures to expect before a success, reading the scaled availability as its chance."""

    def merits(self, qos: np.ndarray) -> np.ndarray:
        chance = qos[..., self.game.candidate_features.index("availability")].clip(1e-3)
        return super().merits(qos) - (1 / chance - 1) * (
            np.abs(self.weights).sum() + self.game.scenario.penalty
        )


class KthBest(BestAdvertised):
    """Takes the k-th best service: by default, the first after a deceptive graph's lures."""

    def __init__(
        self, game: CompositionGame, *, seed: int = 0, episode: int = 0, k: int | None = None
    ) -> None:
        super().__init__(game, episode=episode)
        self.k = count_lures(game.masks.shape[1]) + 1 if k is None else whole("k", k, 1)

    def choose(self, merits: np.ndarray, observed: Observed) -> np.ndarray:
        best_k = np.sort(merits)[:, :, -self.k :]
        return (merits == best_k.min(axis=2, where=best_k > -np.inf, initial=np.inf, keepdims=True)).argmax(
            axis=2
        )


class KthBestOrFarBetter(KthBest):
    """Takes the best service after all where it leads by `margin`, and at the last two nodes before the end.

    The margin is a share of the range of rewards.
    """

    def __init__(
        self,
        game: CompositionGame,
        *,
        seed: int = 0,
        episode: int = 0,
        k: int | None = None,
        margin: float = 0.14,
    ) -> None:
        super().__init__(game, episode=episode, k=k)
        self.margin = number("margin", margin, 0) * np.abs(self.weights).sum()

    def choose(self, merits: np.ndarray, observed: Observed) -> np.ndarray:
        kth = super().choose(merits, observed)
        lead = merits.max(axis=2) - np.take_along_axis(merits, kth[..., None], axis=2)[..., 0]
        nodes_left = (1 - observed.observations[:, :, -1]) * (self.game.observation_sizes[0] - 1)
        return np.where((lead > self.margin) | (nodes_left < 2.5), merits.argmax(axis=2), kth)


def _at_ranks(merits: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    return np.take_along_axis(np.argsort(-merits, kind="stable"), ranks[..., None], axis=2)[..., 0]


class IthBest(BestAdvertised):
    """Agent i takes the i-th best service, starting again at the top when they run out."""

    def choose(self, merits: np.ndarray, observed: Observed) -> np.ndarray:
        return _at_ranks(merits, np.arange(merits.shape[1]) % np.isfinite(merits).sum(axis=2))


@compiled
def _places_in_turn(ranked: np.ndarray, congestion: float) -> np.ndarray:
    """The rank that each agent gets if it and those before it choose in turn among its `ranked` leads."""
    ranks = np.zeros(ranked.shape[:2], np.int64)
    for env, agent in np.ndindex(ranks.shape):
        leads = ranked[env, agent, : agent + 1]
        gains, loads = leads.astype(np.float64), np.zeros(len(leads))
        for _ in range(agent + 1):
            rank = gains.argmax()
            load = loads[rank] = loads[rank] + 1
            gains[rank] = leads[rank] * (
                (load + 1) / (1 + congestion * load) - load / (1 + congestion * (load - 1))
            )
        ranks[env, agent] = rank
    return ranks


class Spread(BestAdvertised):
    """Agent i takes the service to whose callers' total it adds most, after agents 0 to i - 1 did likewise.

    Only some teammates are at the same node, so it counts `overlap` of the congestion.
    """

    def __init__(
        self, game: CompositionGame, *, seed: int = 0, episode: int = 0, overlap: float = 0.6
    ) -> None:
        super().__init__(game, episode=episode)
        self.congestion = game.scenario.congestion * number("overlap", overlap, 0, 1)

    def choose(self, merits: np.ndarray, observed: Observed) -> np.ndarray:
        return _at_ranks(merits, _places_in_turn(-np.sort(-merits), self.congestion))
