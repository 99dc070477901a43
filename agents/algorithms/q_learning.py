"""Q-learning: each agent learns the value of acting greedily, while it explores."""

from typing import Any, ClassVar

from agents.exploration import explore
from agents.memory import Advance, Memory, Timestep, masked_row
from agents.tabular.learner import TabularLearner
from agents.tabular.settings import GENERAL, TemporalDifference
from agents.values import best_value, move_towards
from servicezoo_core.jit import kernel


@kernel
def q_learning(memory: Memory, timestep: Timestep) -> None:
    values, plan, clock = memory.values, memory.setup.plan[0], memory.clock[0]
    for agent in range(len(memory.seats)):
        seat = memory.seats[agent]
        if seat.moved:
            ahead = best_value(values, masked_row(values, seat, timestep, agent)) if seat.choosing else 0.0
            move_towards(
                values, seat.last_row, seat.last_action, seat.signal + plan.gamma * ahead, clock.alpha
            )
    for agent in range(len(memory.seats)):
        seat = memory.seats[agent]
        if seat.choosing and seat.acting:
            row = masked_row(values, seat, timestep, agent)
            seat.action = explore(values, row, values.rows[row].visits, plan, clock.epsilon, memory.streams)


class QLearning(TabularLearner):
    """Off-policy temporal-difference learning, with the constants of the composition paper's baseline.

    It takes the arguments of `TabularLearner`, and these settings, which `QLearning.Settings` explains:
    `alpha`, `gamma`, `initial_value`, `exploration`, `epsilon`, `temperature`, `cooling`,
    `min_temperature`, `share_table`, `own_reward` and `ties`. On someone else's env, start from
    `preset="general"`.

    Examples:
        >>> import gymnasium, agents
        >>> env = gymnasium.make("FrozenLake-v1", is_slippery=False)
        >>> learner = agents.QLearning(env, seed=0, preset="general")
        >>> history = agents.train(learner, env, episodes=1000, seed=0)
        >>> agents.evaluate(learner.policy, env, episodes=1).mean
        {'agent_0': 1.0}
    """

    name = "q-learning"
    Settings = TemporalDifference
    presets: ClassVar[dict[str, dict[str, Any]]] = {"general": GENERAL}

    @property
    def advance(self) -> Advance:
        return q_learning
