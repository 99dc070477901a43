"""Our file formats as pydantic models, with errors that name the place and the cause."""

from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from servicezoo_core.checks import choice


class Schema(BaseModel):
    """The base of a format's tables: no value is converted, and no key is unknown."""

    model_config = ConfigDict(strict=True, frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


Checked = TypeVar("Checked", bound=BaseModel)


def _keys(schema: type[BaseModel]) -> list[str]:
    described = schema.model_json_schema()
    tables = [described, *described.get("$defs", {}).values()]
    return list(dict.fromkeys(key for table in tables for key in table.get("properties", ())))


def validated(schema: type[Checked], values: Any) -> Checked:
    """`values` as `schema`, or a ValueError such as "services 3, qos: this key is required"."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        faults = error.errors(include_url=False)
    # A misspelt key is also a missing one, and the first says more.
    fault = next((one for one in faults if one["type"] == "extra_forbidden"), faults[0])
    place, message = (
        fault["loc"],
        f"{fault['msg'].replace('Input should', 'should')}; got {fault['input']!r:.80}",
    )
    if fault["type"] == "extra_forbidden":
        try:
            place, key = place[:-1], place[-1]
            choice("key", key, [known for known in _keys(schema) if known != key])
        except ValueError as unknown:
            message = str(unknown)
    elif fault["type"] == "bool_type":
        message = message.replace("a valid boolean", "true or false")
    elif fault["type"] == "missing":
        message = "this key is required"
    elif fault["type"] == "value_error":
        message = fault["msg"].removeprefix("Value error, ")
    where = "".join(f" {part + 1}" if isinstance(part, int) else f", {part}" for part in place).lstrip(", ")
    raise ValueError(f"{where}: {message}" if where else message)
