"""Demand functions in a versioned JSON file."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np

from ipa_envs.analysis.demand import DemandFunction
from servicezoo_core.checks import choice
from servicezoo_core.io.files import FilePath, check_format, read_json, write_text

KIND, VERSION = "demands", 1
MAX_BYTES = 64 * 2**20
_KEYS = ("name", "prices", "demands", "max_demand", "interpolate")


def save_demands(
    functions: DemandFunction | Iterable[DemandFunction], path: FilePath, *, overwrite: bool = False
) -> None:
    """Write one or several demand functions, one a line."""
    lines = []
    for function in functions if isinstance(functions, Iterable) else [functions]:
        if not isinstance(function, DemandFunction):
            raise ValueError(
                f"only a DemandFunction can be saved, not {function!r}; see DemandFunction.sample"
            )
        lines.append(json.dumps({key: getattr(function, key) for key in _KEYS}, default=np.ndarray.tolist))
    body = ",\n".join(lines)
    text = f'{{"format": "servicezoo.{KIND}", "version": {VERSION}, "functions": [\n{body}\n]}}\n'
    if len(text) > MAX_BYTES:
        raise ValueError(
            f"{path} would pass the limit of {MAX_BYTES // 2**20} MiB; save fewer functions a file"
        )
    write_text(path, text, overwrite=overwrite)


def _read_function(entry: Any) -> DemandFunction:
    if not isinstance(entry, dict):
        raise ValueError('it must be an object with "prices" and "demands"')
    for key in entry:
        choice("key", key, _KEYS)
    for key in ("prices", "demands"):
        if key not in entry:
            raise ValueError(f'it lacks "{key}"')
    if not isinstance(entry.get("interpolate", False), bool):
        raise ValueError(f'"interpolate" must be true or false, not {entry["interpolate"]!r}')
    if not isinstance(entry.get("name", ""), str):
        raise ValueError(f'"name" must be text, not {entry["name"]!r}')
    return DemandFunction(**entry)


def load_demands(path: FilePath) -> list[DemandFunction]:
    """Read what `save_demands` wrote."""
    document = read_json(path, MAX_BYTES)
    check_format(document, path, KIND, VERSION)
    if not isinstance(document.get("functions"), list):
        raise ValueError(f'{path}: "functions" must be a list')
    functions = []
    for place, entry in enumerate(document["functions"], 1):
        try:
            functions.append(_read_function(entry))
        except ValueError as error:
            raise ValueError(f"{path}, function {place}: {error}") from None
    return functions
