"""Results as CSV and JSON text."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from typing import Any


def to_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """A table in which users' text is never read as a formula."""
    from servicezoo_core.io.display import spreadsheet_text

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(spreadsheet_text, row) for row in [header, *rows])
    return text.getvalue()


def to_json(result: Any) -> str:
    """Strict JSON: NumPy values become plain ones, and NaN and infinity become null."""
    loose = json.dumps(result, default=lambda value: value.tolist())
    return json.dumps(json.loads(loose, parse_constant=lambda _: None), indent=1)
