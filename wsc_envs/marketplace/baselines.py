"""Rules of a few lines, each of which sees only a client's own candidates view."""

import math
from typing import Any, NamedTuple

import numpy as np

from servicezoo_core.family import Baseline
from servicezoo_core.jit import compiled, kernel
from servicezoo_core.policies import BatchPolicy, Observed
from servicezoo_core.streams import new_streams, uniform
from wsc_envs.marketplace.features import CAPACITY, PRICE, SHARE, VALUE
from wsc_envs.marketplace.rules import NONE


class Habits(NamedTuple):
    """The settings of a `Rule`."""

    price: float = 1.0
    temperature: float = 0.0
    stay_served: float = 0.0
    stay_rationed: float = 0.0


@kernel
def _logit_choice(scores: np.ndarray, temperature: float, draw: float) -> int:
    best = 0
    for action in range(len(scores)):
        best = action if scores[action] > scores[best] else best
    if temperature == 0:
        return best
    top, total = scores[best], 0.0
    for action in range(len(scores)):
        total += math.exp((scores[action] - top) / temperature)
        scores[action] = total
    for action in range(len(scores)):
        if draw * total < scores[action]:
            return action
    return best


@compiled
def _act(habits: Habits, candidates: np.ndarray, streams: np.ndarray) -> np.ndarray:
    n_envs, n_clients, n_actions, _ = candidates.shape
    actions, scores = np.empty((n_envs, n_clients), np.int64), np.empty(n_actions)
    for env in range(n_envs):
        for client in range(n_clients):
            seen, last = candidates[env, client], NONE
            for action in range(n_actions):
                last = action if seen[action, SHARE] > 0 else last
            if last != NONE:
                stay = habits.stay_served if seen[last, SHARE] == 1 else habits.stay_rationed
                if uniform(streams, 0) < stay:
                    actions[env, client] = last
                    continue
            for action in range(n_actions):
                scores[action] = seen[action, VALUE] - habits.price * seen[action, PRICE]
                if seen[action, CAPACITY] == 0 and action < n_actions - 1:
                    scores[action] = -math.inf
            actions[env, client] = _logit_choice(scores, habits.temperature, uniform(streams, 0))
    return actions


class Rule(BatchPolicy):
    """A client's rule of thumb."""

    def __init__(self, game: Any, habits: Habits, seed: int = 0) -> None:
        self.habits, self._streams = habits, new_streams(seed)
        self._shape = int(game.action_space.n), len(game.candidate_features)

    def act(self, observed: Observed) -> np.ndarray:
        seen = observed.observations
        candidates = seen[:, :, : math.prod(self._shape)].reshape(*seen.shape[:2], *self._shape)
        return _act(self.habits, candidates, self._streams)


def _rule(about: str, **habits: float) -> Baseline:
    def make(game: Any, *, seed: int = 0, episode: int = 0, **changes: float) -> Rule:
        return Rule(game, Habits(**habits | changes), seed)

    return Baseline(make, about, "candidates")


BASELINES = {
    "best-value": _rule("The best value, ignoring prices", price=0.0),
    "best-surplus": _rule("The best value less price"),
    "logit": _rule("Value less price, with logit noise", temperature=0.1),
    "win-stay": _rule("Stay if served in full, or else logit", temperature=0.05, stay_served=1.0),
    "inertia": _rule(
        "The same, but stay half the time if rationed", temperature=0.04, stay_served=1.0, stay_rationed=0.5
    ),
}
