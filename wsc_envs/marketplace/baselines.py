"""Rules of a few lines, each of which sees only a client's own candidates view.

Their settings were tuned on problem seeds of 1000 and up.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from servicezoo_core.checks import known_keywords, number
from servicezoo_core.family import Baseline
from servicezoo_core.jit import compiled, kernel
from servicezoo_core.policies import BatchPolicy, Observed
from servicezoo_core.streams import new_streams, uniform
from wsc_envs.marketplace.features import CAPACITY, PRICE, PROGRESS, QOS, SHARE, SHORTFALL, TASK, VALUE
from wsc_envs.marketplace.rules import NONE


class Habits(NamedTuple):
    """A client either repeats an earlier call at this task, or makes a logit choice by `_score`."""

    price: float = 1.0  # the weight of the price against the value
    temperature: float = 0.0  # 0 takes the best score
    stay_served: float = 0.0  # the chance of repeating the last call, if it was served in full
    stay_rationed: float = 0.0  # the chance if it was not
    anticipation: float = 0.0  # the price that it expects to come, for each unit of QoS above the average
    roominess: float = 0.0  # the weight of log capacity
    loyalty: float = 0.0  # the weight of the share that it last got
    # These use memory.
    backoff: float = 0.0  # taken off a score for each time that the client was rationed there
    retreat: float = 0.0  # the chance of going back, when rationed, to where it was last served in full
    trust: float = 0.0  # above 0, it remembers shortfalls, and expects this delivery of an untried service


class _Memory(NamedTuple):
    called: np.ndarray  # [env, client, task] the last action
    served: np.ndarray  # [env, client, task] the last one that was served in full
    rationed: np.ndarray  # [env, client, task, action] how often
    delivery: np.ndarray  # [env, client, task, action] what the client expects


@kernel
def _mean_qos(seen: np.ndarray, action: int) -> float:
    total = 0.0
    for feature in range(QOS, seen.shape[1]):
        total += seen[action, feature]
    return total / (seen.shape[1] - QOS)


@kernel
def _score(
    habits: Habits, seen: np.ndarray, rationed: np.ndarray, delivery: np.ndarray, out: np.ndarray
) -> None:
    average, count = 0.0, 0
    for action in range(len(seen) if habits.anticipation else 0):
        average, count = average + _mean_qos(seen, action), count + (seen[action, CAPACITY] > 0)
    for action in range(len(seen)):
        capacity, value = seen[action, CAPACITY], float(seen[action, VALUE])
        if habits.anticipation:
            value -= habits.anticipation * max(_mean_qos(seen, action) - average / count, 0.0)
        out[action] = delivery[action] * value - habits.price * seen[action, PRICE]
        out[action] += habits.loyalty * seen[action, SHARE] - habits.backoff * rationed[action]
        if capacity == 0:
            out[action] = 0.0 if action == len(seen) - 1 else -math.inf  # abstaining, or padding
        elif habits.roominess:
            out[action] += habits.roominess * math.log(capacity)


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
def _act(
    habits: Habits, candidates: np.ndarray, own: np.ndarray, memory: _Memory, stream: np.ndarray
) -> np.ndarray:
    n_envs, n_clients, n_tasks, n_actions = memory.rationed.shape
    actions, scores = np.empty((n_envs, n_clients), np.int64), np.empty(n_actions)
    for env in range(n_envs):
        for client in range(n_clients):
            seen, task = candidates[env, client], round(own[env, client, TASK] * (n_tasks - 1))
            if habits.trust:
                before = memory.called[env, client, task - 1]
                memory.delivery[env, client, task - 1, before] = 1 - own[env, client, SHORTFALL]
            rationed, delivery = memory.rationed[env, client, task], memory.delivery[env, client, task]
            last, served, action = memory.called[env, client, task], memory.served[env, client, task], NONE
            share, stay = seen[last, SHARE], 0.0
            if share == 1 and delivery[last] == 1:
                memory.served[env, client, task], stay = last, habits.stay_served
            elif 0 < share < 1:
                rationed[last] += 1
                stay = habits.stay_rationed if delivery[last] == 1 else 0.0
                if served != last and uniform(stream, 0) < habits.retreat:
                    action = served
            if action == NONE and uniform(stream, 0) < stay:
                action = last
            if action == NONE:
                _score(habits, seen, rationed, delivery, scores)
                action = _logit_choice(scores, habits.temperature, uniform(stream, 0))
            actions[env, client] = memory.called[env, client, task] = action
    return actions


class _Rule(BatchPolicy):
    def __init__(self, game: Any) -> None:
        self._n_tasks = game.observation_sizes[0]
        self._shape = int(game.action_space.n), len(game.candidate_features)

    def _split(self, observed: Observed) -> tuple[np.ndarray, np.ndarray]:
        """The candidates' features [env, client, action, feature], and the client's own."""
        rows, own = np.split(observed.observations, [math.prod(self._shape)], axis=2)
        return rows.reshape(*rows.shape[:2], *self._shape), own


class Habitual(_Rule):
    """Every client follows the same `Habits`."""

    def __init__(self, game: Any, habits: Habits, seed: int = 0) -> None:
        super().__init__(game)
        self.habits, self._stream = habits, new_streams(seed)
        self._memory: _Memory | None = None

    def act(self, observed: Observed) -> np.ndarray:
        candidates, own = self._split(observed)
        visits = (*own.shape[:2], self._n_tasks)
        if own[0, 0, PROGRESS] == 0 or self._memory is None or self._memory.called.shape != visits:
            each = (*visits, self._shape[0])
            expected = np.full(each, self.habits.trust or 1, np.float32)
            self._memory = _Memory(
                np.full(visits, NONE), np.full(visits, NONE), np.zeros_like(expected), expected
            )
        return _act(self.habits, candidates, own, self._memory, self._stream)


class OwnPlace(_Rule):
    """The k-th client at a task takes the k-th best place by mean QoS, so none is ever rationed."""

    def __init__(self, game: Any, *, seed: int = 0, episode: int = 0) -> None:
        super().__init__(game)

    def act(self, observed: Observed) -> np.ndarray:
        candidates, own = self._split(observed)
        # The clients at one task see the same QoS and capacities, so one of them stands for all.
        shared = candidates[:, : self._n_tasks]
        rank, group = np.divmod(np.arange(own.shape[1]), self._n_tasks)
        order = np.argsort(-shared[..., QOS:].sum(axis=3), axis=2, kind="stable")
        places = np.take_along_axis(shared[..., CAPACITY], order, axis=2).cumsum(axis=2)
        position = (places[:, group, :-1] <= rank[:, None]).sum(axis=2)
        return order[np.arange(len(order))[:, None], group, position]


def _habitual(about: str, **habits: float) -> Baseline:
    def make(game: Any, *, seed: int = 0, episode: int = 0, **changes: float) -> Habitual:
        known_keywords(changes, Habits._fields)
        settings = {name: number(name, value, 0, 1e9) for name, value in (habits | changes).items()}
        return Habitual(game, Habits(**settings), seed)

    return Baseline(make, about, "candidates")


_STAYING = {"stay_served": 1, "stay_rationed": 0.3, "anticipation": 0.87}
BASELINES = {
    "best-value": _habitual("The best value, ignoring prices", price=0),
    "best-surplus": _habitual("The best value less price"),
    "logit": _habitual("Value less price, with logit noise", temperature=0.1),
    "win-stay-no-prices": _habitual(
        "Stay if served in full, or else logit on value", price=0, temperature=0.12, stay_served=1
    ),
    "win-stay": _habitual(
        "Stay if served in full, or else logit on value less price", temperature=0.05, stay_served=1
    ),
    "inertia": _habitual(
        "Win-stay, and sometimes stay when rationed too", temperature=0.04, stay_served=1, stay_rationed=0.4
    ),
    "own-place": Baseline(
        OwnPlace, "The k-th client at a task takes the k-th best place by mean QoS", "candidates"
    ),
    "anticipate": _habitual(
        "Inertia, expecting a price for QoS above the average, and preferring large services",
        **_STAYING,
        price=0.65,
        temperature=0.033,
        roominess=0.07,
    ),
    "backoff": _habitual(
        "Anticipate, and remember where it was rationed and where it was served",
        **_STAYING,
        price=0.77,
        temperature=0.018,
        roominess=0.04,
        loyalty=0.06,
        backoff=0.048,
        retreat=0.9,
    ),
    "crowd-backoff": _habitual(
        "Backoff, tuned for 96 clients and 40 candidates",
        **_STAYING,
        price=0.6,
        temperature=0.034,
        roominess=0.055,
        loyalty=0.12,
        backoff=0.02,
        retreat=1,
    ),
    "remember": _habitual(
        "Backoff, and remember what each service delivered",
        **_STAYING | {"stay_rationed": 0.68, "anticipation": 1.2},
        price=1.1,
        temperature=0.043,
        roominess=0.07,
        loyalty=0.1,
        backoff=0.09,
        retreat=0.7,
        trust=0.88,
    ),
}
