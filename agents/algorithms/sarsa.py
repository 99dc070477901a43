"""Sarsa: each agent learns the value of the policy that it plays, exploration included."""

from typing import Any, ClassVar

from agents.exploration import expected_value, explore
from agents.memory import Advance, Memory, Timestep, masked_row
from agents.tabular.learner import TabularLearner
from agents.tabular.settings import GENERAL, OnPolicy
from agents.values import move_towards
from servicezoo_core.jit import kernel


@kernel
def sarsa(memory: Memory, timestep: Timestep) -> None:
    values, plan, clock = memory.values, memory.setup.plan[0], memory.clock[0]
    for agent in range(len(memory.seats)):
        seat, ahead = memory.seats[agent], 0.0
        if seat.choosing:
            row = masked_row(values, seat, timestep, agent)
            visits = values.rows[row].visits
            seat.action = explore(values, row, visits, plan, clock.epsilon, memory.streams)
            ahead = values.q[row, seat.action]
            if plan.expected:
                ahead = expected_value(values, row, visits, plan, clock.epsilon)
        if seat.moved:
            move_towards(
                values, seat.last_row, seat.last_action, seat.signal + plan.gamma * ahead, clock.alpha
            )


class Sarsa(TabularLearner):
    """On-policy temporal-difference learning (Eq. 5), with the constants of the composition paper's baseline.

    It takes the arguments of `TabularLearner` and the settings of `QLearning`. With `target="expected"` it
    is Expected Sarsa, which `preset="general"` chooses.

    Examples:
        >>> import gymnasium, agents
        >>> env = gymnasium.make("FrozenLake-v1")
        >>> learner = agents.Sarsa(env, seed=0, preset="general")
        >>> agents.train(learner, env, episodes=20, seed=0).episodes
        20
    """

    name = "sarsa"
    Settings = OnPolicy
    presets: ClassVar[dict[str, dict[str, Any]]] = {"general": {**GENERAL, "target": "expected"}}

    @property
    def advance(self) -> Advance:
        return sarsa
