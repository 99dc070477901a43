"""The blocks that workflows are built from. Wherever a block is expected, a string is a task."""

from wsc_envs.workflows.blocks.chart import Chart, Flow, Gateway, Terminate
from wsc_envs.workflows.blocks.dag import Dag
from wsc_envs.workflows.blocks.tree import (
    MAX_TASKS,
    Block,
    Choice,
    Instances,
    Loop,
    Parallel,
    Sequence,
    Task,
)

__all__ = [
    "MAX_TASKS",
    "Block",
    "Chart",
    "Choice",
    "Dag",
    "Flow",
    "Gateway",
    "Instances",
    "Loop",
    "Parallel",
    "Sequence",
    "Task",
    "Terminate",
]
