"""Services as JSON records: a list of objects, alone or inside one object, or one object on each line."""

import collections
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from servicezoo_core.io.files import blaming

# Comments and code fences are let in here, so that the error is about JSON and not about CSV.
_START = re.compile(r'\s*+(?:(?://|/\*|```).*+\s*+)*+(?:\[\s*[{\[\]]|\{\s*["}])')
_SPACE = re.compile(r"\s*")
_GROUPS = ("qos", "attributes", "metrics")  # objects whose keys are columns under their own names
_SHAPE = 'a list of records, such as [{"name": "Ash", "response_time": 120}, ...]'


def is_json(text: str) -> bool:
    return _START.match(text) is not None


def read_records(text: str, origin: str) -> list[Any]:
    decoder, values, end = json.JSONDecoder(object_pairs_hook=_record), [], 0
    with blaming(origin):
        try:
            while (start := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
                value, end = decoder.raw_decode(text, start)
                values.append(value)
        except json.JSONDecodeError as error:
            raise ValueError(f"line {error.lineno} is not valid JSON: {error.msg}") from None
        except RecursionError:
            raise ValueError("the JSON is nested too deeply") from None
    if len(values) > 1:
        return values
    if isinstance(values[0], list):
        return values[0]
    nested = [value for value in values[0].values() if isinstance(value, list | dict)]
    lists = [value for value in nested if isinstance(value, list) and value and isinstance(value[0], dict)]
    if nested and len(lists) != 1:
        raise ValueError(f"{origin} must hold {_SHAPE}, and only one")
    return lists[0] if nested else values


def flat_record(record: Any, place: str) -> dict[str, Any]:
    """A record's cells by heading. A nested key is headed "outer inner", and null is an empty cell."""
    if not isinstance(record, Mapping):
        raise ValueError(f"{place}: need {_SHAPE}; found {record!r:.40}")
    with blaming(place):
        return _record(list(_cells(record, "")))


def _record(cells: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(cells)) < len(cells):
        ((key, _),) = collections.Counter(key for key, _ in cells).most_common(1)
        raise ValueError(f"the key {key!r} appears twice in one record")
    return record


def _cells(record: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, Mapping):
            yield from _cells(value, prefix if str(key).lower() in _GROUPS else f"{prefix}{key} ")
        else:
            yield f"{prefix}{key}", "" if value is None else value
