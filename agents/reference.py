"""Both papers' learners in plain NumPy, for reading. Tests hold the compiled learners to these.

Equation numbers are those of the composition paper (Wang et al., ICSOC 2014). States, actions and rewards
are tuples by agent. An agent that has finished has the state None, and its action is None too.
"""

import dataclasses
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Each = tuple[Any, ...]  # a value for each agent


@dataclasses.dataclass(frozen=True)
class Constants:
    """The composition paper's. It leaves the last four open, so those are ours."""

    alpha: float = 0.6
    gamma: float = 0.9
    cooling: float = 0.999
    temperature: float = 10.0  # T0
    min_temperature: float = 0.01
    memory: int = 10  # m
    samples: int = 5  # k


def boltzmann(weq: np.ndarray, visits: int, constants: Constants) -> np.ndarray:
    """Eq. 11: each action's weight, to which its chance is proportional."""
    temperature = max(constants.temperature * constants.cooling**visits, constants.min_temperature)
    return np.exp((weq - weq.max()) / temperature)


def _draw(weights: np.ndarray, rng: np.random.Generator) -> int:
    cumulative = weights.cumsum()
    return int(cumulative.searchsorted(rng.random() * cumulative[-1]))


def play_episode(team: "JointSarsa | FactoredSarsa", states: Each, step: Callable[[Each, Each], Any]) -> int:
    """The loop of Algorithm 1. Its check for the episode's end is the env's.

    Args:
        team: Either form.
        states: Where the agents start.
        step: The env: from states and actions to the next states, the rewards and whether it has ended.

    Returns:
        The number of steps.

    Examples:
        >>> from agents.reference import JointSarsa, play_episode
        >>> team = JointSarsa(n_actions=[1])
        >>> play_episode(team, (0, 0), lambda states, actions: ((None, None), (5.0, 5.0), True))
        1
        >>> team.q[(0, 0), (0, 0)]
        6.0
    """
    actions, steps, ended = team.choose(states), 0, False
    while not ended:
        next_states, rewards, ended = step(states, actions)
        team.remember(states, actions)
        next_actions = team.choose(next_states)
        team.update(states, actions, rewards, next_states, next_actions)
        states, actions, steps = next_states, next_actions, steps + 1
    return steps


class JointSarsa:
    """Algorithm 1: one table over joint states and joint actions. State s has `n_actions[s]` actions."""

    def __init__(self, n_actions: Sequence[int], seed: int = 0, constants: Constants | None = None) -> None:
        self.n_actions, self.rng, self.constants = (
            n_actions,
            np.random.default_rng(seed),
            constants or Constants(),
        )
        self.q: dict[tuple[Each, Each], float] = {}  # 0 for what was never played
        self.history: dict[Each, list[Each]] = defaultdict(list)  # the joint actions of each joint state

    def weq(self, states: Each, agent: int) -> np.ndarray:
        """Eq. 10: each action's mean value against k of the others' last m joint actions."""
        weq, recent = np.zeros(self.n_actions[states[agent]]), self.history[states][-self.constants.memory :]
        sample = self.rng.permutation(len(recent))[: self.constants.samples]
        for played in (recent[slot] for slot in sample):
            for action in range(len(weq)):
                weq[action] += self.q.get((states, (*played[:agent], action, *played[agent + 1 :])), 0.0)
        return weq / max(len(sample), 1)

    def weights(self, states: Each, agent: int) -> np.ndarray:
        """Eq. 11, cooled by the visits to the joint state."""
        return boltzmann(self.weq(states, agent), len(self.history[states]), self.constants)

    def choose(self, states: Each) -> Each:
        """The next joint action."""
        return _choose(self, states)

    def remember(self, states: Each, actions: Each) -> None:
        """Fictitious play: everyone learns what the others did."""
        self.history[states].append(actions)

    def update(
        self, states: Each, actions: Each, rewards: Each, next_states: Each, next_actions: Each
    ) -> None:
        """Eq. 7, on the sum of the agents' rewards (Eq. 6)."""
        alpha, gamma = self.constants.alpha, self.constants.gamma
        target = sum(rewards) + gamma * self.q.get((next_states, next_actions), 0.0)
        self.q[states, actions] = (1 - alpha) * self.q.get((states, actions), 0.0) + alpha * target


class FactoredSarsa:
    """Our form for large problems. An agent's value is q + n x crowding, with n others doing as it does."""

    def __init__(self, n_actions: Sequence[int], seed: int = 0, constants: Constants | None = None) -> None:
        self.n_actions, self.rng, self.constants = (
            n_actions,
            np.random.default_rng(seed),
            constants or Constants(),
        )
        self.q, self.crowding = np.zeros((2, len(n_actions), max(n_actions)))  # each [state, action]
        self.visits = [0] * len(n_actions)
        self.recent: dict[Any, deque[int]] = defaultdict(lambda: deque(maxlen=self.constants.memory))

    def weq(self, states: Each, agent: int) -> np.ndarray:
        """Eq. 10: each action's mean value against k of the last m actions of each agent in this state."""
        state = states[agent]
        weq = self.q[state, : self.n_actions[state]].copy()
        for other, theirs in enumerate(states):
            if theirs == state and other != agent and (plays := self.recent[state, other]):
                sample = self.rng.permutation(len(plays))[: self.constants.samples]
                for slot in sample:
                    weq[plays[slot]] += self.crowding[state, plays[slot]] / len(sample)
        return weq

    def weights(self, states: Each, agent: int) -> np.ndarray:
        """Eq. 11, cooled by the visits to the agent's own state."""
        return boltzmann(self.weq(states, agent), self.visits[states[agent]], self.constants)

    def choose(self, states: Each) -> Each:
        """The next joint action."""
        return _choose(self, states)

    def remember(self, states: Each, actions: Each) -> None:
        """Fictitious play: agents in one state learn what each other did."""
        for agent, state in enumerate(states):
            if state is not None:
                self.visits[state] += 1
                if states.count(state) > 1:
                    self.recent[state, agent].append(actions[agent])

    def update(
        self, states: Each, actions: Each, rewards: Each, next_states: Each, next_actions: Each
    ) -> None:
        """Eq. 7 for each agent, on its own reward. The two terms share the correction."""
        q, crowding, alpha, gamma = self.q, self.crowding, self.constants.alpha, self.constants.gamma
        pairs, nexts = (
            list(zip(states, actions, strict=True)),
            list(zip(next_states, next_actions, strict=True)),
        )
        ahead = [
            0.0 if pair[0] is None else q[pair] + (nexts.count(pair) - 1) * crowding[pair] for pair in nexts
        ]
        for pair, reward, value in zip(pairs, rewards, ahead, strict=True):
            if pair[0] is not None:
                others = pairs.count(pair) - 1
                change = (
                    alpha * (reward + gamma * value - q[pair] - others * crowding[pair]) / (1 + others**2)
                )
                q[pair] += change
                if others:
                    crowding[pair] += others * change


def _choose(team: JointSarsa | FactoredSarsa, states: Each) -> Each:
    agents = enumerate(states)
    return tuple(
        [None if state is None else _draw(team.weights(states, agent), team.rng) for agent, state in agents]
    )


class MarketQLearners:
    """The market paper's clients (Gomes and Kowalczyk, AAMAS 2007): Q-learning, with a table for each.

    Examples:
        >>> from agents.reference import MarketQLearners
        >>> clients = MarketQLearners(n_clients=2, n_prices=3, n_demands=2)
        >>> clients.update(price=0, demands=[1, 0], rewards=[1.0, 0.5], next_price=None)
        >>> clients.q[:, 0].tolist()
        [[0.0, 0.1], [0.05, 0.0]]
    """

    alpha, gamma, epsilon = 0.1, 0.4, 0.4

    def __init__(self, n_clients: int, n_prices: int, n_demands: int, seed: int = 0) -> None:
        self.q, self.rng = np.zeros((n_clients, n_prices, n_demands)), np.random.default_rng(seed)
        self._tables = list(self.q)

    def choose(self, price: int) -> list[int]:
        """Each client's demand: epsilon-greedy, with ties broken at random."""
        demands, random = [], self.rng.random
        for table in self._tables:
            values = table[price]
            options = range(len(values)) if random() < self.epsilon else (values == values.max()).nonzero()[0]
            demands.append(int(options[int(random() * len(options))]))
        return demands

    def update(
        self, price: int, demands: Sequence[int], rewards: Sequence[float], next_price: int | None
    ) -> None:
        """One round. `next_price` is None if the market has cleared."""
        for table, demand, reward in zip(self._tables, demands, rewards, strict=True):
            ahead = 0.0 if next_price is None else table[next_price].max()
            table[price, demand] += self.alpha * (reward + self.gamma * ahead - table[price, demand])
