"""A learner's whole state in one versioned .npz, checked on the way back in."""

import json
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from agents.memory import STATE_POOL, Memory
from agents.tabular.observations import UserEncoder
from agents.tabular.records import named_arrays
from servicezoo_core.adapters.base import Adapter
from servicezoo_core.checks import choice, whole
from servicezoo_core.io.files import FilePath, load_archive, save_archive
from servicezoo_core.streams import MAX_SEED

if TYPE_CHECKING:
    from agents.tabular.learner import TabularLearner

KIND, VERSION = "checkpoint", 1
_LARGEST = 1e200
Loaded = TypeVar("Loaded", bound="TabularLearner")


def changing_arrays(memory: Memory) -> dict[str, np.ndarray]:
    """Every array that training changes, with a record's fields apart, by dotted path."""
    arrays = {}
    for path, array in named_arrays(memory).items():
        if not {"setup", "scratch"} & set(path.split(".")):
            fields = array.dtype.names
            arrays.update({f"{path}.{name}": array[name] for name in fields} if fields else {path: array})
    return arrays


def _plain_bins(bins: Any) -> Any:
    """JSON keys are strings, and those of `bins` need not be; so a dict is kept as its pairs."""
    if isinstance(bins, Mapping):
        return {"pairs": [[key, _plain_bins(value)] for key, value in bins.items()]}
    return json.loads(json.dumps(bins, default=lambda value: np.asarray(value).tolist()))


def _restored_bins(bins: Any) -> Any:
    if isinstance(bins, dict):
        return {tuple(k) if isinstance(k, list) else k: _restored_bins(value) for k, value in bins["pairs"]}
    return bins


def save(learner: "TabularLearner", path: FilePath, overwrite: bool) -> None:
    header = {
        "learner": learner.name,
        "seed": learner.seed,
        "settings": learner.settings,
        "bins": _plain_bins(learner.bins),
        "encoder": isinstance(learner.roster.members[0].encoder, UserEncoder),
        "spaces": learner.roster.signature,
        "capacities": learner.capacities,
        "position": learner.position,
        "has_chosen": learner.has_chosen,
        "saw_own_reward": learner.saw_own_reward,
    }
    save_archive(path, KIND, VERSION, header, changing_arrays(learner.memory), overwrite=overwrite)


def _check_capacities(learner: "TabularLearner", capacities: list[Any]) -> None:
    for pool, (size, first) in enumerate(zip(capacities, learner.layout.first_capacities, strict=True)):
        fixed = pool == STATE_POOL and learner.layout.dense
        if whole("a capacity", size, first, first if fixed else 2**30).bit_count() != 1 and not fixed:
            raise ValueError(f"a capacity of {size} is no power of two")


def _check_contents(learner: "TabularLearner", memory: Memory, capacities: list[int]) -> None:
    last_row, last_action = capacities[STATE_POOL] - 1, learner.layout.n_actions - 1
    counts = np.array([member.actions.count for member in learner.roster.members])
    least_used = [capacities[STATE_POOL] * learner.layout.dense] + [0] * (len(capacities) - 1)
    ranges = {
        "used": (least_used, np.array(capacities)),
        "seats.row": (0, last_row),
        "seats.last_row": (0, last_row),
        "seats.action": (0, counts - 1),
        "seats.last_action": (0, last_action),
        "clock.episodes": (0, 2**62),
        "clock.alpha": (0, 1 + 1e-9),
        "clock.epsilon": (0, 1 + 1e-9),
        "values.legal": (0, 1),
        "values.tree": (0, _LARGEST),
        "values.rows.visits": (0, 2**62),
        "values.rows.rival": (-np.inf, _LARGEST),
        "values.rows.tree_temperature": (0, _LARGEST),
        **{f"extra.{path}": limits for path, limits in learner.ranges(memory).items()},
    }
    for path, array in changing_arrays(memory).items():
        low, high = ranges.get(path, (-_LARGEST, _LARGEST))
        if not ((array >= low) & (array <= high)).all():
            raise ValueError(f"{path} holds a value out of range")
    if not memory.values.legal[memory.values.rows["mask_key"] != 0].any(axis=1).all():
        raise ValueError("a visited state has no legal action")


def _restore(learner: "TabularLearner", header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    _check_capacities(learner, header["capacities"])
    memory = learner.allocate(header["capacities"])
    for path, target in changing_arrays(memory).items():
        if arrays[path].shape != target.shape or arrays[path].dtype != target.dtype:
            raise ValueError(f"{path} has the wrong shape or type")
        target[...] = arrays[path].view(np.uint8) != 0 if target.dtype == bool else arrays[path]
    _check_contents(learner, memory, header["capacities"])
    learner.refresh(memory)
    learner.memory = memory
    if header["position"] is not None:
        seed, episode = header["position"]
        learner.position = whole("the env's seed", seed, 0, MAX_SEED), whole("the episode", episode, 0, 2**40)
    learner.has_chosen, learner.saw_own_reward = bool(header["has_chosen"]), bool(header["saw_own_reward"])


def load(
    path: FilePath, env: Any, encoder: Callable[[Any], Any] | None, classes: Mapping[str, type[Loaded]]
) -> Loaded:
    header, arrays = load_archive(path, KIND, VERSION)
    try:
        if bool(header["encoder"]) != (encoder is not None):
            wanted = "with an encoder; pass the same one" if header["encoder"] else "without an encoder"
            raise ValueError(f"it was trained {wanted}")
        make = classes[choice("learner", header["learner"], classes)]
        bins = _restored_bins(header["bins"])
        learner = make(
            env, whole("seed", header["seed"], 0, MAX_SEED), bins=bins, encoder=encoder, **header["settings"]
        )
        if learner.roster.signature != header["spaces"]:
            raise ValueError("it was trained on an env with other agents or spaces")
        _restore(learner, header, arrays)
    except (KeyError, TypeError, OverflowError) as error:
        raise ValueError(f"{path} is damaged: {type(error).__name__}: {error}") from None
    except ValueError as error:
        raise ValueError(f"{path} cannot be loaded: {error}") from None
    ours = getattr(env, "unwrapped", None)
    if isinstance(ours, Adapter) and not ours.batch.seeded and learner.position is not None:
        # A new env takes up the run's clock, so that a score is of the moment that the learner knows.
        ours.reset(seed=learner.position[0], options={"episode": max(learner.position[1] - 1, 0)})  # type: ignore[attr-defined]
    return learner
