"""A learner's whole state in one versioned .npz, checked on the way back in."""

import json
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from agents.memory import STATE_POOL, Memory
from agents.problem_identity import ProblemIdentity
from agents.tabular.layout import Layout, changing_arrays
from servicezoo_core.checks import whole
from servicezoo_core.io.files import FilePath, blaming, load_archive, save_archive
from servicezoo_core.io.schema import Schema, validated
from servicezoo_core.streams import MAX_SEED

KIND, VERSION = "checkpoint", 2
_LARGEST = 1e200
Ranges = dict[str, tuple[Any, Any]]  # the lowest and highest value of arrays, by dotted path
Seed = Annotated[int, Field(ge=0, le=MAX_SEED)]
Episode = Annotated[int, Field(ge=0, le=2**40)]


class Header(Schema):
    """All of a checkpoint but its arrays. Version 1 lacks the last two fields."""

    learner: str
    seed: Seed
    settings: dict[str, Any]
    bins: Any
    encoder: bool
    spaces: str  # a hash of the agents and their spaces
    capacities: list[int]
    position: Annotated[tuple[Seed, Episode], Field(strict=False)] | None  # the env's seed and next episode
    has_chosen: bool
    saw_own_reward: bool
    episode: Episode | None = None  # the last of the env's clock that was trained on
    problem: ProblemIdentity | None = None


def plain_bins(bins: Any) -> Any:
    """JSON keys are strings, and those of `bins` need not be; so a dict is kept as its pairs."""
    if isinstance(bins, Mapping):
        return {"pairs": [[key, plain_bins(value)] for key, value in bins.items()]}
    return json.loads(json.dumps(bins, default=lambda value: np.asarray(value).tolist()))


def restored_bins(bins: Any) -> Any:
    if isinstance(bins, dict):
        return {tuple(k) if isinstance(k, list) else k: restored_bins(value) for k, value in bins["pairs"]}
    return bins


def write(path: FilePath, header: Header, memory: Memory, overwrite: bool) -> None:
    save_archive(path, KIND, VERSION, header.model_dump(), changing_arrays(memory), overwrite=overwrite)


def read(path: FilePath) -> tuple[Header, dict[str, np.ndarray]]:
    """The header, checked and at the newest version, and the arrays, which `fill` checks."""
    fields, arrays = load_archive(path, KIND, VERSION)
    with blaming(path):
        header = validated(
            Header, {key: value for key, value in fields.items() if key not in ("format", "version")}
        )
    if fields["version"] == 1 and header.position and header.position[1]:
        header = header.model_copy(update={"episode": header.position[1] - 1})
    return header, arrays


def check_capacities(layout: Layout, capacities: list[int]) -> None:
    if len(capacities) != len(layout.first_capacities):
        raise ValueError(f"it has {len(capacities)} capacities, not {len(layout.first_capacities)}")
    for pool, (size, first) in enumerate(zip(capacities, layout.first_capacities, strict=True)):
        fixed = pool == STATE_POOL and layout.dense
        if whole("a capacity", size, first, first if fixed else 2**30).bit_count() != 1 and not fixed:
            raise ValueError(f"a capacity of {size} is no power of two")


def fill(memory: Memory, arrays: Mapping[str, np.ndarray]) -> None:
    for path, target in changing_arrays(memory).items():
        if path not in arrays or (arrays[path].shape, arrays[path].dtype) != (target.shape, target.dtype):
            raise ValueError(f"{path} is missing, or has the wrong shape or type")
        target[...] = arrays[path].view(np.uint8) != 0 if target.dtype == bool else arrays[path]


def check_contents(memory: Memory, layout: Layout, action_counts: list[int], extra: Ranges) -> None:
    """Compiled code follows these numbers without looking, so none may point outside its array."""
    capacities = layout.capacities(memory)
    last_row, least_used = capacities[STATE_POOL] - 1, [0] * len(capacities)
    least_used[STATE_POOL] = capacities[STATE_POOL] * layout.dense
    ranges: Ranges = {
        "used": (least_used, np.array(capacities)),
        "seats.row": (0, last_row),
        "seats.last_row": (0, last_row),
        "seats.action": (0, np.array(action_counts) - 1),
        "seats.last_action": (0, layout.n_actions - 1),
        "clock.episodes": (0, 2**62),
        "clock.alpha": (0, 1 + 1e-9),
        "clock.epsilon": (0, 1 + 1e-9),
        "values.legal": (0, 1),
        "values.tree": (0, _LARGEST),
        "values.updates": (0, _LARGEST),
        "values.rows.visits": (0, 2**62),
        "values.rows.rival": (-np.inf, _LARGEST),
        "values.rows.tree_temperature": (0, _LARGEST),
        **{f"extra.{path}": limits for path, limits in extra.items()},
    }
    for path, array in changing_arrays(memory).items():
        low, high = ranges.get(path, (-_LARGEST, _LARGEST))
        if not ((array >= low) & (array <= high)).all():
            raise ValueError(f"{path} holds a value out of range")
    if not memory.values.legal[memory.values.rows["mask_key"] != 0].any(axis=1).all():
        raise ValueError("a visited state has no legal action")
