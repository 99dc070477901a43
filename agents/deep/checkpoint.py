"""Checkpoints of IPPO and MAPPO: an .npz of plain arrays, with a JSON header."""

import dataclasses
from typing import Any

import numpy as np
import torch
from pydantic import NonNegativeInt

from servicezoo_core.io.files import FilePath, blaming, load_archive, save_archive
from servicezoo_core.io.schema import Schema, validated

KIND, VERSION = "deep", 1
_ADAM = ("step", "exp_avg", "exp_avg_sq")


class _Header(Schema):
    format: str
    version: int
    learner: str
    settings: dict[str, bool | int | float | str]
    seed: NonNegativeInt
    steps: NonNegativeInt
    episode: NonNegativeInt
    generator: NonNegativeInt  # the state of the learner's PCG64, whose increment follows from the seed
    view: str
    features: list[list[str]] | None  # of a candidate scorer: the candidates' and the agent's
    problem: str  # the game's fingerprint


def _tensors(learner: Any) -> dict[str, torch.Tensor]:
    """All that is stored, by name. They share their memory with the learner."""
    tensors = {}
    for role, network in (("actor", learner.actor), ("critic", learner.critic)):
        tensors |= network.state_dict(prefix=f"{role}.")
        for name, parameter in network.named_parameters(f"adam.{role}"):
            state = learner.optimizer.state[parameter]
            for key in _ADAM:  # Adam makes these at its first step
                blank = parameter.new_zeros(() if key == "step" else parameter.shape)
                tensors[f"{name}.{key}"] = state.setdefault(key, blank)
    return tensors


def _env_facts(learner: Any) -> dict[str, Any]:
    view = learner.layout.view
    features = None if view is None else [list(names) for names in view]
    return {"view": learner.game.view, "features": features, "problem": learner.game.fingerprint()}


def save(learner: Any, path: FilePath, overwrite: bool) -> None:
    header = {
        "learner": learner.name,
        "settings": dataclasses.asdict(learner.settings),
        **{name: getattr(learner, name) for name in ("seed", "steps", "episode")},
        "generator": learner.rng.bit_generator.state["state"]["state"],
        **_env_facts(learner),
    }
    arrays = {name: tensor.cpu().numpy() for name, tensor in _tensors(learner).items()}
    save_archive(path, KIND, VERSION, header, arrays, overwrite=overwrite)


def load(kind: Any, path: FilePath, env: Any, device: str, transfer: bool) -> Any:
    fields, arrays = load_archive(path, KIND, VERSION)
    with blaming(path):
        header = validated(_Header, fields)
        if header.learner != kind.name:
            raise ValueError(f"it holds {header.learner.upper()}, not {kind.name.upper()}")
        learner = kind(env, header.seed, device=device, **header.settings)
        here = _env_facts(learner)
        for fact in ("view", "features"):
            if getattr(header, fact) != here[fact]:
                raise ValueError(f"it was trained on the {fact} {getattr(header, fact)}, not {here[fact]}")
        if header.features is None and header.problem != here["problem"] and not transfer:
            raise ValueError("it was trained on another problem. To load it anyway, pass transfer=True.")
        for name, tensor in _tensors(learner).items():
            array, current = arrays.get(name), tensor.cpu().numpy()
            if array is None or (array.shape, array.dtype) != (current.shape, current.dtype):
                raise ValueError(f"its {name} is missing, or does not fit an env of this size")
            if not np.isfinite(array).all() or (array.dtype.kind == "i" and (array != current).any()):
                raise ValueError(f"its {name} is damaged, or was made for other spaces")
            tensor.copy_(torch.as_tensor(array))
        state = learner.rng.bit_generator.state
        state["state"]["state"] = header.generator % 2**128
        learner.rng.bit_generator.state = state | {"has_uint32": 0}
    learner.steps, learner.episode = header.steps, header.episode
    return learner
