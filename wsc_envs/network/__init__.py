"""Network-aware composition: one agent for each task, and a cost for data that moves between sites."""

from wsc_envs.network import presets
from wsc_envs.network.composition import NetworkComposition
from wsc_envs.network.game import NetworkGame
from wsc_envs.network.generator import random_network_problem
from wsc_envs.network.problem import NetworkProblem, load_network_problem
from wsc_envs.network.scoring import NetworkFamily, NetworkScore
from wsc_envs.network.solver import NetworkSolution, solve

__all__ = [
    "NetworkComposition",
    "NetworkFamily",
    "NetworkGame",
    "NetworkProblem",
    "NetworkScore",
    "NetworkSolution",
    "load_network_problem",
    "presets",
    "random_network_problem",
    "solve",
]
