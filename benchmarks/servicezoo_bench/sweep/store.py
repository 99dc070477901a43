"""A sweep's folder: a file for each run, named by its key, and an index that says which make the report."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from servicezoo_bench.formats import to_json
from servicezoo_bench.sweep.job import RUN_VERSION, Record
from servicezoo_core.io.files import check_format, read_json, write_text

INDEX, RUNS = "sweep.json", "runs"
SWEEP_VERSION = 1
REPORT_NAMES = ("results.csv", "curves.csv", "summary.csv", "report.html", "report.md", "figures", "tables")


def _dump(path: Path, kind: str, version: int, values: dict[str, Any]) -> None:
    strict = json.loads(to_json({"format": f"servicezoo.{kind}", "version": version, **values}))
    write_text(path, json.dumps(strict), overwrite=True)


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def read_index(self) -> dict[str, Any]:
        path = self.folder / INDEX
        if not path.is_file():
            raise ValueError(f"{self.folder} holds no sweep: it has no {INDEX}")
        index = read_json(path)
        check_format(index, path, "sweep", SWEEP_VERSION)
        return index

    def begin(self, index: dict[str, Any]) -> None:
        """Claim the folder for a sweep, and take down the last report, which no longer describes it."""
        if (self.folder / INDEX).exists():
            self.remove_report()
        elif taken := [name for name in REPORT_NAMES if (self.folder / name).exists()]:
            raise FileExistsError(
                f"{self.folder} holds {', '.join(taken)}, from no sweep. Use another --out."
            )
        _dump(self.folder / INDEX, "sweep", SWEEP_VERSION, index | {"report": []})

    def remove_report(self) -> None:
        for name in self.read_index().get("report", []):
            path = (self.folder / name).resolve()
            if path.is_relative_to(self.folder.resolve()) and Path(name).parts[0] in REPORT_NAMES:
                path.unlink(missing_ok=True)

    def list_report(self, names: Iterable[str]) -> None:
        _dump(self.folder / INDEX, "sweep", SWEEP_VERSION, self.read_index() | {"report": list(names)})

    def save(self, record: Record) -> None:
        _dump(self.folder / RUNS / f"{record['key']}.json", "run", RUN_VERSION, record)

    def load(self, key: str) -> Record | None:
        """A run's record, or None if it has not ended or its file is damaged."""
        path = self.folder / RUNS / f"{key}.json"
        try:
            record = read_json(path)
        except (FileNotFoundError, ValueError):
            return None
        check_format(record, path, "run", RUN_VERSION)
        return record if record.get("key") == key and "status" in record else None

    def is_done(self, key: str) -> bool:
        record = self.load(key)
        return record is not None and record["status"] == "ok"
