"""Demand functions in a versioned JSON file."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np

from ipa_envs.analysis.demand import DemandFunction
from servicezoo_core.io.files import FilePath, blaming, check_format, read_json, write_text
from servicezoo_core.io.schema import Schema, validated

KIND, VERSION = "demands", 1
MAX_BYTES = 64 * 2**20


class _Function(Schema):
    name: str = "demand"
    prices: Any
    demands: Any
    max_demand: Any = None
    interpolate: bool = False


class _File(Schema, extra="ignore"):
    functions: list[Any]


def save_demands(
    functions: DemandFunction | Iterable[DemandFunction], path: FilePath, *, overwrite: bool = False
) -> None:
    """Write demand functions to a JSON file.

    Args:
        functions: One `DemandFunction`, or several.
        path: The file.
        overwrite: Whether to replace a file that exists.

    Examples:
        >>> import ipa_envs
        >>> import pathlib, tempfile
        >>> path = pathlib.Path(tempfile.mkdtemp()) / "demands.json"
        >>> ipa_envs.save_demands(ipa_envs.DemandFunction.sample("linear"), path)
        >>> ipa_envs.load_demands(path)
        [DemandFunction('linear', 101 prices)]
    """
    lines = []
    for function in functions if isinstance(functions, Iterable) else [functions]:
        if not isinstance(function, DemandFunction):
            raise ValueError(
                f"only a DemandFunction can be saved, not {function!r}; see DemandFunction.sample"
            )
        lines.append(
            json.dumps(
                {key: getattr(function, key) for key in _Function.model_fields}, default=np.ndarray.tolist
            )
        )
    body = ",\n".join(lines)
    text = f'{{"format": "servicezoo.{KIND}", "version": {VERSION}, "functions": [\n{body}\n]}}\n'
    if len(text) > MAX_BYTES:
        raise ValueError(
            f"{path} would pass the limit of {MAX_BYTES // 2**20} MiB; save fewer functions a file"
        )
    write_text(path, text, overwrite=overwrite)


def load_demands(path: FilePath) -> list[DemandFunction]:
    """Read demand functions from a JSON file.

    Args:
        path: A file that `save_demands` wrote, or one in the same form.

    Returns:
        The functions, in order.

    Examples:
        >>> import ipa_envs
        >>> import pathlib, tempfile
        >>> path = pathlib.Path(tempfile.mkdtemp()) / "demands.json"
        >>> ipa_envs.save_demands(ipa_envs.DemandFunction.sample("linear"), path)
        >>> ipa_envs.load_demands(path)
        [DemandFunction('linear', 101 prices)]
    """
    document = read_json(path, MAX_BYTES)
    check_format(document, path, KIND, VERSION)
    with blaming(path):
        entries = validated(_File, document).functions
    functions = []
    for place, entry in enumerate(entries, 1):
        with blaming(f"{path}, function {place}"):
            functions.append(DemandFunction(**dict(validated(_Function, entry))))
    return functions
