"""The problem file: JSON that a person can write. docs/problems.md describes it."""

import dataclasses
import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from servicezoo_core.checks import choice
from servicezoo_core.io.files import MAX_FILE_BYTES, FilePath, atomic_write, blaming, check_format, read_json
from wsc_envs.catalogs import Measurements
from wsc_envs.graphs.problem import Problem, Service
from wsc_envs.graphs.scenario import Scenario

VERSION = 1
_TOP: dict[str, Any] = {"format": str, "version": int, "initial": str, "terminals": list, "services": list}
_TOP_OPTIONAL: dict[str, Any] = {
    "nodes": list,
    "weights": dict,
    "units": dict,
    "shift": bool,
    "scenario": dict,
}
_SERVICE: dict[str, Any] = {"name": str, "node": str, "to": str | dict, "qos": dict}
_REPLAY: dict[str, Any] = {"services": list, "slices": list, "times": list}
_KINDS = {str: "text", int: "a whole number", list: "a list", dict: "an object", bool: "true or false"}


def _fields(value: Any, where: str, required: dict[str, Any], optional: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"{where} must be an object, not {value!r:.60}")
    kinds = required | optional
    value = {key: item for key, item in value.items() if item is not None or key not in optional}
    for key, item in value.items():
        kind = kinds.get(key) or kinds[choice(f"key in {where}:", key, kinds)]
        if not isinstance(item, kind):
            wanted = _KINDS.get(kind, "text or an object")
            raise ValueError(f'"{key}" in {where} must be {wanted}, not {item!r:.60}')
    for key in required:
        if key not in value:
            raise ValueError(f'{where} lacks "{key}"')
    return value


def _read_scenario(settings: Any) -> Scenario:
    known = dict.fromkeys((field.name for field in dataclasses.fields(Scenario)), object)
    settings = _fields(settings, "the scenario", {}, known)
    if "replay" in settings:
        settings["replay"] = Measurements.from_records(
            **_fields(settings["replay"], "the replay", _REPLAY, {})
        )
    return Scenario(**settings)


def load_problem(path: FilePath) -> Problem:
    """Read a problem that you wrote or that `Problem.save` did."""
    data = read_json(path)
    check_format(data, path, "problem", VERSION)
    with blaming(path):
        data = _fields(data, "the problem", _TOP, _TOP_OPTIONAL)
        for name in (*data["terminals"], *data.get("nodes", ())):
            if not isinstance(name, str):
                raise ValueError(f"a node's name must be text, not {name!r:.60}")
        services = [
            Service(**_fields(service, f"service {position}", _SERVICE, {"real": bool}))
            for position, service in enumerate(data["services"], 1)
        ]
        options = {key: data[key] for key in ("weights", "units", "shift", "nodes") if key in data}
        scenario = _read_scenario(data.get("scenario", {}))
        return Problem.from_services(
            services, data["initial"], data["terminals"], scenario=scenario, **options
        )


def _service_lines(problem: Problem) -> Iterator[str]:
    graph, catalog = problem.graph, problem.services
    routes = [{graph.nodes[target]: chance for target, chance in route.items()} for route in graph.routes]
    for service, node in enumerate(np.repeat(np.arange(problem.n_states), graph.counts).tolist()):
        route = routes[graph.route[service]]
        entry = {
            "name": catalog.name(service),
            "node": graph.nodes[node],
            "to": route if len(route) > 1 else next(iter(route)),
            "qos": dict(zip(catalog.attributes, catalog.values[service].tolist(), strict=True)),
        }
        yield json.dumps(entry if catalog.real[service] else entry | {"real": False})


def save_problem(problem: Problem, path: FilePath, *, overwrite: bool = False) -> None:
    graph, scenario = problem.graph, dict(vars(problem.scenario))  # whole, in case a default ever changes
    if (replay := problem.scenario.replay) is not None:
        groups = np.arange(len(replay.start) - 1).repeat(np.diff(replay.start))
        slices, services = np.divmod(groups, replay.n_services)
        scenario["replay"] = {
            "services": services.tolist(),
            "slices": slices.tolist(),
            "times": replay.values.tolist(),
        }
    header = {
        "format": "servicezoo.problem",
        "version": VERSION,
        "nodes": graph.nodes,
        "initial": graph.nodes[graph.initial],
        "terminals": [graph.nodes[node] for node in graph.terminals],
        "weights": dict(problem.weights),
        "units": {name: unit for name, unit in problem.services.units.items() if unit},
        "shift": problem.shift_setting,
        "scenario": scenario,
    }
    with atomic_write(path, overwrite=overwrite) as file:
        opening = "".join(f' "{key}": {json.dumps(value)},\n' for key, value in header.items())
        file.write(f'{{\n{opening} "services": ['.encode())
        for position, line in enumerate(_service_lines(problem)):
            file.write(f"{',' if position else ''}\n  {line}".encode())
            if file.tell() > MAX_FILE_BYTES - 16:
                raise ValueError(
                    f"{problem} would pass the file limit of {MAX_FILE_BYTES // 2**20} MiB and could not be "
                    "loaded. Keep its catalog and its generator's arguments instead."
                )
        file.write(b"\n ]\n}\n")
