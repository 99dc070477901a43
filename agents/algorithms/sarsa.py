"""Sarsa: each agent learns the value of the policy that it plays, exploration included."""

from typing import Any, ClassVar

from agents.exploration import explore
from agents.memory import Advance, Memory, Sight, masked_row
from agents.tabular.learner import TabularLearner
from agents.tabular.settings import TEMPORAL_DIFFERENCE
from agents.values import move_towards
from servicezoo_core.jit import kernel


@kernel
def sarsa(memory: Memory, sight: Sight) -> None:
    values, plan, clock = memory.values, memory.setup.plan[0], memory.clock[0]
    for agent in range(len(memory.seats)):
        seat, ahead = memory.seats[agent], 0.0
        if seat.choosing:
            row = masked_row(values, seat, sight, agent)
            seat.action = explore(values, row, values.rows[row].visits, plan, clock.epsilon, memory.streams)
            ahead = values.q[row, seat.action]
        if seat.moved:
            move_towards(
                values, seat.last_row, seat.last_action, seat.signal + plan.gamma * ahead, clock.alpha
            )


class Sarsa(TabularLearner):
    """On-policy temporal-difference learning (Eq. 5), with the constants of the paper's baseline."""

    name = "sarsa"
    defaults: ClassVar[dict[str, Any]] = TEMPORAL_DIFFERENCE

    @property
    def advance(self) -> Advance:
        return sarsa
