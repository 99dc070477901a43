"""The marketplace file: JSON that a person can write. docs/envs/marketplace.md describes it."""

import json
from typing import Any

import numpy as np
from pydantic import Field

from servicezoo_core.io import files
from servicezoo_core.io.files import FilePath
from servicezoo_core.io.schema import Schema, validated
from wsc_envs.catalogs import Catalog

KIND, VERSION = "marketplace", 1


class _Service(Schema):
    name: str
    task: str
    capacity: int
    qos: dict[str, float]
    delivery: float = 1.0
    real: bool = True


class _File(Schema):
    format: str
    version: int
    units: dict[str, str] = Field(default_factory=dict)
    clients: list[dict[str, float]] = Field(min_length=1)
    services: list[_Service] = Field(min_length=1)


def _columns(rows: list[dict[str, float]], what: str) -> dict[str, list[float]]:
    names = dict.fromkeys(name for row in rows for name in row)
    for position, row in enumerate(rows, 1):
        for name in names.keys() - row.keys():
            raise ValueError(f"{what} {position} lacks {name!r}, which other {what}s have")
    return {name: [row[name] for row in rows] for name in names}


def read(path: FilePath) -> dict[str, Any]:
    """The arguments of `MarketplaceProblem` that a file holds."""
    data = files.read_json(path)
    files.check_format(data, path, KIND, VERSION)
    with files.blaming(path):
        stored = validated(_File, data)
        name, task, capacity, qos, delivery, real = (
            [getattr(service, key) for service in stored.services] for key in _Service.model_fields
        )
        return {
            "services": Catalog(_columns(qos, "service"), name, task, stored.units, real),
            "weights": _columns(stored.clients, "client"),
            "capacity": capacity,
            "delivery": delivery,
        }


def write(
    path: FilePath,
    overwrite: bool,
    services: Catalog,
    weights: dict[str, np.ndarray],
    capacity: np.ndarray,
    delivery: np.ndarray,
) -> None:
    """Write what `read` reads, with a line for each client and each service."""
    clients = [dict(zip(weights, row, strict=True)) for row in zip(*weights.values(), strict=True)]
    entries = [
        _Service(
            name=services.name(row),
            task=str(services.tasks[row]),  # type: ignore[index]
            capacity=int(capacity[row]),
            qos=dict(zip(services.attributes, services.values[row].tolist(), strict=True)),
            delivery=float(delivery[row]),
            real=bool(services.real[row]),
        ).model_dump(exclude_defaults=True)
        for row in range(len(services))
    ]
    units = {name: unit for name, unit in services.units.items() if unit}
    header = {"format": f"servicezoo.{KIND}", "version": VERSION, "units": units}
    parts = [f' "{key}": {json.dumps(value)}' for key, value in header.items()]
    for key, rows in (("clients", clients), ("services", entries)):
        parts.append(f' "{key}": [\n  ' + ",\n  ".join(map(json.dumps, rows)) + "\n ]")
    text = "{\n" + ",\n".join(parts) + "\n}\n"
    if len(text) > files.MAX_FILE_BYTES:
        raise ValueError(
            f"this problem would pass the file limit of {files.MAX_FILE_BYTES // 2**20} MiB and could not be "
            "loaded. Keep its catalog and its generator's arguments instead."
        )
    files.write_text(path, text, overwrite=overwrite)
