"""The learners of `agents.reference`, on envs written as plainly: the baselines for speed.

They skip all that is not the algorithm (no API, no checks, no history), so the ratios are not flattered.
"""

import math
from collections import defaultdict

import numpy as np

from agents.reference import Each, FactoredSarsa, MarketQLearners, play_episode
from wsc_envs import Problem


def _joined(walked: dict[int, set[int]], reached: set[int], source: int, counts: list[int]) -> bool:
    """Spread from a node that has a new edge; whether the initial node now reaches a terminal one."""
    stack = [source] if source in reached else []
    while stack:
        for target in walked[stack.pop()] - reached:
            if not counts[target]:
                return True
            reached.add(target)
            stack.append(target)
    return False


def multi_sarsa(problem: Problem, n_agents: int, episodes: int, seed: int = 0) -> tuple[int, np.ndarray]:
    """Factored Multi-Sarsa with fictitious play, on a problem with sure transitions.

    Returns the env steps done and the table of local values, [node, action].
    """
    graph = problem.graph
    if any(len(route) > 1 for route in graph.routes):
        raise ValueError("the plain loop needs a problem without random transitions")
    targets = np.array([next(iter(route)) for route in graph.routes])[graph.route]
    counts, first, rewards = graph.counts.tolist(), graph.first.tolist(), problem.rewards
    team, starts = FactoredSarsa(counts, seed), np.flatnonzero(counts)

    def step(nodes: Each, actions: Each) -> tuple[Each, list[float], bool]:
        following, paid, ended = [None] * n_agents, [0.0] * n_agents, False
        for agent, node in enumerate(nodes):
            if node is not None:
                service = first[node] + actions[agent]
                target, paid[agent] = int(targets[service]), rewards[service]
                following[agent] = target if counts[target] else None
                walked[node].add(target)
                ended |= _joined(walked, reached, node, counts)
        return tuple(following), paid, ended

    steps = 0
    for _ in range(episodes):
        walked, reached = defaultdict(set), {graph.initial}
        steps += play_episode(team, (graph.initial, *team.rng.choice(starts, n_agents - 1).tolist()), step)
    return steps, team.q


def _utility(price: float, amount: float) -> float:
    for_price = 1.0 if price < 1 / 0.35 else max(1 - (0.35 * price - 1) ** 2, 0.0)
    return for_price * (min(0.5 * math.log(amount - 1), 1.0) if amount >= 2 else 0.0)


def joint_q_learning(episodes: int, seed: int = 0) -> tuple[int, np.ndarray]:
    """Two Q-learners on the paper's market. Returns the env steps done and Q, [client, price, demand]."""
    supply, max_rounds = 100, 1000
    clients, steps = MarketQLearners(2, 101, 101, seed), 0
    for _ in range(episodes):
        price = 10 * clients.rng.random()
        for _ in range(max_rounds):
            state = int(10 * price + 0.5)
            demands = clients.choose(state)  # in tenths
            excess = sum(demands) - supply
            price, steps = min(max(price + 0.01 * excess, 0.0), 10.0), steps + 1
            if not excess:
                clients.update(state, demands, [_utility(price, demand / 10) for demand in demands], None)
                break
            clients.update(state, demands, (0.0, 0.0), int(10 * price + 0.5))
    return steps, clients.q
