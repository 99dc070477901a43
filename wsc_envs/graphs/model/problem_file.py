"""The problem file: JSON that a person can write. docs/problems.md describes it."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NotRequired

import numpy as np
from typing_extensions import TypedDict  # pydantic takes the standard one only from Python 3.12

from servicezoo_core.checks import choice
from servicezoo_core.io.files import MAX_FILE_BYTES, FilePath, atomic_write, blaming, check_format, read_json
from servicezoo_core.io.schema import Schema, validated
from wsc_envs.catalogs import Catalog, Measurements
from wsc_envs.graphs.model.graph import Graph, Service
from wsc_envs.graphs.scenario import SCENARIO_FIELDS, Scenario

VERSION = 2  # adds `kinds`, `seed` and a numeric `shift`


class _Service(TypedDict):  # a file may hold a million, which is too many for models
    name: str
    node: str
    to: str | dict[str, Any]
    qos: dict[str, float]
    real: NotRequired[bool | None]


class _Replay(Schema):
    services: list[Any]
    slices: list[Any]
    times: list[Any]


class _Scenario(Schema, extra="allow"):  # `Scenario` checks the other fields
    replay: _Replay | None = None


class _Problem(Schema):
    format: str
    version: int
    initial: str
    terminals: list[str]
    services: list[_Service]
    nodes: list[str] | None = None
    weights: dict[str, float] | None = None
    units: dict[str, str | None] | None = None
    kinds: dict[str, str] | None = None
    shift: bool | float | None = None
    seed: int | None = None
    scenario: _Scenario | None = None


def _scenario(stored: _Scenario) -> Scenario:
    known = [*SCENARIO_FIELDS, "seed"]
    fields = {choice("key in the scenario:", key, known): value for key, value in stored if value is not None}
    if stored.replay is not None:
        fields["replay"] = Measurements.from_records(**dict(stored.replay))
    return Scenario(**fields)


def read_problem(path: FilePath) -> dict[str, Any]:
    """The arguments of `Problem.from_services`."""
    data = read_json(path)
    check_format(data, path, "problem", VERSION)
    with blaming(path):
        stored = validated(_Problem, data)
        del data
        scenario = stored.scenario and _scenario(stored.scenario)
    services = [
        Service(one["name"], one["node"], one["to"], one["qos"], one.get("real") is not False)
        for one in stored.services
    ]
    given = {key: value for key, value in stored if value is not None and key not in ("format", "version")}
    return given | {"services": services, "scenario": scenario}


def _service_lines(graph: Graph, catalog: Catalog) -> Iterator[str]:
    routes = [{graph.nodes[target]: chance for target, chance in route.items()} for route in graph.routes]
    for service, node in enumerate(np.repeat(np.arange(len(graph.nodes)), graph.counts).tolist()):
        route = routes[graph.route[service]]
        entry = {
            "name": catalog.name(service),
            "node": graph.nodes[node],
            "to": route if len(route) > 1 else next(iter(route)),
            "qos": dict(zip(catalog.attributes, catalog.values[service].tolist(), strict=True)),
        }
        yield json.dumps(entry if catalog.real[service] else entry | {"real": False})


def write_problem(
    path: FilePath,
    graph: Graph,
    catalog: Catalog,
    scenario: Scenario,
    settings: Mapping[str, Any],
    overwrite: bool,
) -> None:
    """Write a line for each service. `settings` are further keys at the top."""
    fields = dict(vars(scenario))  # whole, in case a default ever changes
    if (replay := scenario.replay) is not None:
        groups = np.arange(len(replay.start) - 1).repeat(np.diff(replay.start))
        slices, services = np.divmod(groups, replay.n_services)
        records = {"services": services, "slices": slices, "times": replay.values}
        fields["replay"] = {key: column.tolist() for key, column in records.items()}
    header = {
        "format": "servicezoo.problem",
        "version": VERSION,
        "nodes": graph.nodes,
        "initial": graph.nodes[graph.initial],
        "terminals": [graph.nodes[node] for node in graph.terminals],
        "units": {name: unit for name, unit in catalog.units.items() if unit},
        **settings,
        "scenario": fields,
    }
    with atomic_write(path, overwrite=overwrite) as file:
        opening = "".join(f' "{key}": {json.dumps(value)},\n' for key, value in header.items())
        file.write(f'{{\n{opening} "services": ['.encode())
        for position, line in enumerate(_service_lines(graph, catalog)):
            file.write(f"{',' if position else ''}\n  {line}".encode())
            if file.tell() > MAX_FILE_BYTES - 16:
                raise ValueError(
                    f"{len(catalog):,} services would pass the file limit of {MAX_FILE_BYTES // 2**20} MiB "
                    "and could not be loaded. Keep the catalog and the generator's arguments instead."
                )
        file.write(b"\n ]\n}\n")
