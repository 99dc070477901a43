"""Who binds which task, and when."""

import collections

import numpy as np

from wsc_envs.workflows.blocks import Block, Chart, Dag, Task
from wsc_envs.workflows.workflow import Workflow


def positions(workflow: Workflow, n_agents: int) -> np.ndarray:
    """Each agent's position [round, agent], with one more round for the episode's end.

    A position below the number of tasks is the task to bind. Each round in which anyone waits has a
    position of its own above those, so that a waiting agent still sees time pass.
    """
    rounds: dict[int, dict[int, int]] = collections.defaultdict(dict)

    def place(block: Block, agents: list[int], start: int) -> int:
        """Deal out a block's tasks from round `start`, and return the first free round."""
        if isinstance(block, Task):
            rounds[start][agents[0]] = workflow.index[block.name]
            return start + 1
        if isinstance(block, Dag):
            stages = [[block.parts[part] for part in layer] for layer in block.layers()]
        elif isinstance(block, Chart):  # gateways and ends need no agent
            working = [any(part.task_names()) for part in block.parts]
            stages = [[block.parts[part] for part in layer if working[part]] for layer in block.layers()]
        elif block.side_by_side:
            stages = [list(block.parts)]
        else:
            stages = [[part] for part in block.parts]
        for branches in filter(None, stages):
            n_crews = min(len(branches), len(agents))
            free = [start] * n_crews
            for branch in branches:
                crew = free.index(min(free))
                free[crew] = place(branch, agents[crew::n_crews], free[crew])
            start = max(free)
        return start

    n_rounds = place(workflow.root, list(range(n_agents)), 0)
    table, waiting = np.empty((n_rounds + 1, n_agents), np.int64), len(workflow.tasks)
    for turn in range(n_rounds + 1):
        table[turn] = [rounds[turn].get(agent, waiting) for agent in range(n_agents)]
        waiting += len(rounds[turn]) < n_agents
    return table
