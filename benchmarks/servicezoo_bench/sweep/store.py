"""A sweep's folder: a file for each run, named by its key, and an index that says which make the report."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock

from servicezoo_bench.formats import to_json
from servicezoo_bench.jobs.job import Record
from servicezoo_bench.sweep.schemas import RUN_VERSION, SWEEP_VERSION, Index, Run
from servicezoo_core.io.files import atomic_write, check_format, read_json, write_text
from servicezoo_core.io.schema import validated

INDEX, RUNS, AGENTS = "sweep.json", "runs", "agents"
REPORT_NAMES = ("results.csv", "curves.csv", "summary.csv", "report.html", "report.md", "figures", "tables")


def _headed(kind: str, version: int, values: Mapping[str, Any]) -> dict[str, Any]:
    return json.loads(to_json({"format": f"servicezoo.{kind}", "version": version, **values}))


def new_index(values: Mapping[str, Any]) -> dict[str, Any]:
    """An index as it will be stored, with no report yet."""
    return _headed("sweep", SWEEP_VERSION, {**values, "report": []})


class Store:
    """Reads and writes one folder. Write only within `locked`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other sweeps out of the folder. The system frees the lock if this process is killed."""
        if not (self.folder / INDEX).exists() and (
            taken := [name for name in REPORT_NAMES if (self.folder / name).exists()]
        ):
            raise FileExistsError(
                f"{self.folder} holds {', '.join(taken)}, from no sweep. Use another --out."
            )
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            held = filelock.FileLock(self.folder.resolve() / ".lock", is_singleton=True).acquire(timeout=0)
        except filelock.Timeout:
            raise FileExistsError(f"another sweep is running in {self.folder}. Use another --out.") from None
        with held:
            yield

    def header(self) -> dict[str, Any]:
        """The index, unchecked but for its format; empty if there is none."""
        path = self.folder / INDEX
        if not path.exists():
            return {}
        index = read_json(path)
        check_format(index, path, "sweep", SWEEP_VERSION)
        return index

    def read_index(self) -> dict[str, Any]:
        if not (index := self.header()):
            raise ValueError(f"{self.folder} holds no sweep: it has no {INDEX}")
        try:
            validated(Index, index)
        except ValueError as error:
            raise ValueError(
                f"{self.folder / INDEX} is damaged: {error}. Run the spec again to rebuild it."
            ) from None
        return index

    def _write_index(self, index: Mapping[str, Any]) -> None:
        write_text(self.folder / INDEX, json.dumps(index), overwrite=True)

    def _write(self, name: str, contents: bytes) -> None:
        with atomic_write(self.folder / name, overwrite=True) as file:
            file.write(contents)

    def _report_files(self) -> list[str]:
        names, root = self.header().get("report"), self.folder.resolve()
        return [
            name
            for name in (names if isinstance(names, list) else ())
            if str(name).partition("/")[0] in REPORT_NAMES and (root / name).resolve().is_relative_to(root)
        ]

    def begin(self, index: Mapping[str, Any]) -> None:
        """Let `load_results` see a sweep that has begun, unless the folder has a report of another."""
        if not self._report_files():
            self._write_index(index)

    def publish(self, index: Mapping[str, Any], files: Mapping[str, bytes]) -> None:
        """Put a report, and the index that it was made from, in place of the last."""
        old = [name for name in self._report_files() if name not in files]
        self._write_index({**index, "report": [*files, *old]})  # so that a kill leaves no file unlisted
        for name, contents in files.items():
            self._write(name, contents)
        for name in old:
            (self.folder / name).unlink(missing_ok=True)
        self._write_index({**index, "report": list(files)})

    def save(self, record: Record, data: Mapping[str, bytes]) -> Record:
        """Store a run. With its agent go the `data` files from which its env is made."""
        if "agent" in record:
            own = {f"{record['key']}/{name}": contents for name, contents in record["agent"].items()}
            for name, contents in ({**data, **own} if own else {}).items():
                self._write(f"{AGENTS}/{name}", contents)
            record = record | {"agent": list(record["agent"])}
        record = _headed("run", RUN_VERSION, record)
        write_text(self.folder / RUNS / f"{record['key']}.json", json.dumps(record), overwrite=True)
        return record

    def has_agent(self, record: Record) -> bool:
        """Whether a run was asked for its agent, and all that it saved is there."""
        names = record.get("agent")
        return names is not None and all(
            (self.folder / AGENTS / record["key"] / one).is_file() for one in names
        )

    def load(self, key: str) -> Record | None:
        """A run's record, or None if it has not ended or its file is damaged."""
        path = self.folder / RUNS / f"{key}.json"
        try:
            record = read_json(path)
        except (FileNotFoundError, ValueError):
            return None
        check_format(record, path, "run", RUN_VERSION)
        try:
            return record if validated(Run, record).key == key else None
        except ValueError:
            return None
