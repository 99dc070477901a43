"""Checkpoints of IPPO and MAPPO: an .npz of plain arrays, with a JSON header."""

import dataclasses
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeInt

from agents.deep.settings import Settings
from agents.problem_identity import ProblemIdentity
from servicezoo_core.checks import known_keywords
from servicezoo_core.io.files import FilePath, blaming, load_archive, save_archive
from servicezoo_core.io.schema import Schema, validated

KIND, VERSION = "deep", 3
_ADAM = ("step", "exp_avg", "exp_avg_sq")


class _Generator(Schema):
    """NumPy's PCG64."""

    bit_generator: Literal["PCG64"]
    state: dict[Literal["state", "inc"], Annotated[int, Field(ge=0, lt=2**128)]] = Field(min_length=2)
    has_uint32: Literal[0, 1]
    uinteger: Annotated[int, Field(ge=0, lt=2**32)]


class _Header(Schema):
    format: str
    version: int
    learner: str
    settings: dict[str, bool | int | float | str | None]
    seed: NonNegativeInt
    steps: NonNegativeInt
    episode: NonNegativeInt
    generator: _Generator
    view: str
    features: list[list[str]] | None  # of a candidate scorer: the candidates' and the agent's
    problem: ProblemIdentity


def _tensors(learner: Any) -> dict[str, torch.Tensor]:
    """All that is stored, by name. They share their memory with the learner."""
    tensors: dict[str, torch.Tensor] = {}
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
    return {"view": learner.game.view, "features": features}


def save(learner: Any, path: FilePath, overwrite: bool) -> None:
    header = {
        "learner": learner.name,
        "settings": dataclasses.asdict(learner.settings),
        **{name: getattr(learner, name) for name in ("seed", "steps", "episode")},
        "generator": learner.rng.bit_generator.state,
        "problem": ProblemIdentity.of(learner.game).model_dump(),
        **_env_facts(learner),
    }
    arrays = {name: tensor.cpu().numpy() for name, tensor in _tensors(learner).items()}
    save_archive(path, KIND, VERSION, header, arrays, overwrite=overwrite)


def _from_version_1(arrays: dict[str, np.ndarray], actor: Any) -> None:
    """Its scorers have no gates. The fit that ranks candidates had fewer columns, so its sums start anew."""
    if actor.scorer is not None:
        arrays["actor.first.gates"] = np.ones(actor.first.gates.shape, np.float32)
        arrays["actor.scorer.products"] = np.zeros(actor.scorer.products.shape, np.float32)


def _to_restore(learner: Any, arrays: dict[str, np.ndarray]) -> dict[str, torch.Tensor]:
    """A scorer takes a problem of any size. Its critic's layer for the global state then starts anew."""
    tensors, layer = _tensors(learner), learner.critic.state
    stored = arrays.get("critic.state.weight")
    if learner.actor.scorer is None or layer is None or stored is None or stored.shape == layer.weight.shape:
        return tensors
    return {name: tensor for name, tensor in tensors.items() if "critic.state." not in name}


def load(kind: Any, path: FilePath, env: Any, device: str, transfer: bool) -> Any:
    fields, arrays = load_archive(path, KIND, VERSION)
    with blaming(path):
        if fields["version"] < 3:  # those have only the fingerprint
            fields["problem"] = {"fingerprint": fields.get("problem")}
        header = validated(_Header, fields)
        if header.learner != kind.name:
            raise ValueError(f"it holds {header.learner.upper()}, not {kind.name.upper()}")
        known_keywords(header.settings, [field.name for field in dataclasses.fields(Settings)])
        view = getattr(getattr(env.unwrapped, "game", None), "view", header.view)
        if header.view != view:
            raise ValueError(
                f'it was trained on the view {header.view}, not {view}: pass view="{header.view}"'
            )
        learner = kind(env, header.seed, device=device, **header.settings)
        here = _env_facts(learner)
        if header.features != here["features"]:
            raise ValueError(f"it was trained on the features {header.features}, not {here['features']}")
        takes_any_problem = transfer or header.features is not None
        if not (takes_any_problem or header.problem.matches(ProblemIdentity.of(learner.game))):
            raise ValueError("it was trained on another problem. To load it anyway, pass transfer=True.")
        if header.version == 1:
            _from_version_1(arrays, learner.actor)
        for name, tensor in _to_restore(learner, arrays).items():
            array, current = arrays.get(name), tensor.cpu().numpy()
            if array is None or (array.shape, array.dtype) != (current.shape, current.dtype):
                raise ValueError(f"its {name} is missing, or does not fit an env of this size")
            if not np.isfinite(array).all() or (array.dtype.kind == "i" and (array != current).any()):
                raise ValueError(f"its {name} is damaged, or was made for other spaces")
            tensor.copy_(torch.as_tensor(array))
    learner.rng.bit_generator.state = header.generator.model_dump()
    learner.steps, learner.episode = header.steps, header.episode
    return learner
