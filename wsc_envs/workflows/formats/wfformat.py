"""Reading the task graph of a WfFormat 1.5 instance (WfCommons)."""

from typing import Any

from wsc_envs.workflows.blocks import MAX_TASKS, Dag


def read_wfformat(document: dict[str, Any]) -> Dag:
    """The tasks, named by their ids. An edge counts whether its parent or its child lists it."""
    if str(document["schemaVersion"]) != "1.5":
        raise ValueError(
            f"WfFormat {document['schemaVersion']!s:.20} is not supported; convert the file to 1.5"
        )
    try:
        tasks = document["workflow"]["specification"]["tasks"]
    except (KeyError, TypeError):
        tasks = None
    if not isinstance(tasks, list) or not 1 <= len(tasks) <= MAX_TASKS:
        raise ValueError(f"workflow.specification.tasks must be a list of 1 to {MAX_TASKS:,} tasks")
    places: dict[str, int] = {}
    for place, task in enumerate(tasks):
        if not isinstance(task, dict) or not isinstance(task.get("id"), str):
            raise ValueError(f'task {place + 1} has no "id"')
        if places.setdefault(task["id"], place) != place:
            raise ValueError(f"two tasks have the id {task['id']!r}")

    def relatives(task: dict[str, Any], key: str) -> list[int]:
        if not isinstance(task.get(key), list):
            raise ValueError(f'the task {task["id"]!r} needs a list of "{key}", even if empty')
        for other in task[key]:
            if not isinstance(other, str) or other not in places:
                raise ValueError(f"the {key} of {task['id']!r} include {other!r:.80}, which is no task's id")
        return [places[other] for other in task[key]]

    edges = []
    for place, task in enumerate(tasks):
        edges += [(parent, place) for parent in relatives(task, "parents")]
        edges += [(place, child) for child in relatives(task, "children")]
    return Dag(places, edges)
