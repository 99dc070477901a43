"""Q-learning: each agent learns the value of acting greedily, while it explores."""

from typing import Any, ClassVar

from agents.exploration import explore
from agents.memory import Advance, Memory, Sight, masked_row
from agents.tabular.learner import TabularLearner
from agents.tabular.settings import TEMPORAL_DIFFERENCE
from agents.values import best_value, move_towards
from servicezoo_core.jit import kernel


@kernel
def q_learning(memory: Memory, sight: Sight) -> None:
    values, plan, clock = memory.values, memory.setup.plan[0], memory.clock[0]
    for agent in range(len(memory.seats)):
        seat = memory.seats[agent]
        if seat.moved:
            ahead = best_value(values, masked_row(values, seat, sight, agent)) if seat.choosing else 0.0
            move_towards(
                values, seat.last_row, seat.last_action, seat.signal + plan.gamma * ahead, clock.alpha
            )
    for agent in range(len(memory.seats)):
        seat = memory.seats[agent]
        if seat.choosing and seat.acting:
            row = masked_row(values, seat, sight, agent)
            seat.action = explore(values, row, values.rows[row].visits, plan, clock.epsilon, memory.streams)


class QLearning(TabularLearner):
    """Off-policy temporal-difference learning, with the constants of the composition paper's baseline."""

    name = "q-learning"
    defaults: ClassVar[dict[str, Any]] = TEMPORAL_DIFFERENCE

    @property
    def advance(self) -> Advance:
        return q_learning
