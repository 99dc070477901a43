"""The files and the code that a spec names, gathered for its jobs."""

import dataclasses
import json
import os
import pickletools
import sys
import uuid
from pathlib import Path
from typing import Any

import cloudpickle

from servicezoo_bench.jobs import sources
from servicezoo_bench.jobs.envs import registration
from servicezoo_bench.jobs.job import FACTORY, REGISTRATION, data_name
from servicezoo_bench.sweep.spec import Settings
from servicezoo_core.checks import choice
from servicezoo_core.io.files import read_bytes

FILE_SETTINGS = ("catalog", "problem", "workflow", "replay")


@dataclasses.dataclass
class Needs:
    """What the jobs of one env and learner need besides their settings."""

    files: dict[str, bytes] = dataclasses.field(default_factory=dict)
    paths: set[str] = dataclasses.field(default_factory=set)  # see `Job.paths`
    modules: list[str] = dataclasses.field(default_factory=list)  # other people's, to import first
    code: dict[str, str] = dataclasses.field(default_factory=dict)  # hashes, for the key


def own_name(use: Any) -> str:
    return use if isinstance(use, str) else getattr(use, "__name__", type(use).__name__)


def _unboxed(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError
    return value.tolist()


class Inputs:
    """Reads each file and module once, from the spec's folder or else the working directory."""

    def __init__(self, folder: Path) -> None:
        self._folders = list(dict.fromkeys((folder.resolve(), Path.cwd())))
        self._data: dict[str, tuple[dict[str, str], bytes]] = {}
        self._code: dict[str, dict[str, bytes]] = {}
        self.our_code = sources.our_code()

    def _places(self, name: str) -> list[Path]:
        spellings = [os.path.expanduser(one) for one in (name, name.replace("\\", "/"))]
        return list(filter(os.path.exists, (folder / one for folder in self._folders for one in spellings)))

    def _file(self, name: str) -> tuple[dict[str, str], bytes]:
        if name not in self._data:
            if (path := next(filter(Path.is_file, self._places(name)), None)) is None:
                raise ValueError(f"no file {name!r} in {' or '.join(map(str, self._folders))}")
            contents = read_bytes(path)
            self._data[name] = {"file": path.name, "sha256": sources.digest(contents)}, contents
        return self._data[name]

    def _with_references(self, value: Any, is_file: bool, needs: Needs) -> Any:
        if isinstance(value, dict):
            return {key: self._with_references(one, False, needs) for key, one in value.items()}
        if isinstance(value, list | tuple):
            return [self._with_references(one, False, needs) for one in value]
        if not isinstance(value, str | os.PathLike) or not (value or is_file):
            return value
        name, is_text = str(value), isinstance(value, str)
        places = self._places(name)
        if any(map(Path.is_file, places)):
            is_file = is_file or not is_text or bool(Path(name).suffix)
        if not is_file and (is_text or places):
            needs.paths.update(map(str, places))
            return name
        reference, contents = self._file(name)
        needs.files[data_name(reference)] = contents
        return reference

    def plain(self, settings: Settings, needs: Needs) -> Settings:
        """Settings as JSON, in which data files, at any depth, are replaced by references."""
        result = {}
        for key, value in settings.items():
            try:
                named = self._with_references(value, key in FILE_SETTINGS, needs)
            except RecursionError:
                raise ValueError(f"{key} is nested too deeply") from None
            try:
                result[key] = json.loads(json.dumps(named, allow_nan=False, default=_unboxed))
            except (TypeError, ValueError):
                raise ValueError(
                    f"{key} = {value!r:.80} cannot be recorded: a setting is text, a finite number, "
                    "true or false, or a list or table of those. Give an object as the path of its file."
                ) from None
        return result

    def _source(self, module: str) -> dict[str, bytes]:
        """The files of a module that lies in one of our folders; none for one that is installed."""
        if not all(part.isidentifier() for part in module.split(".")) or module.endswith(".py"):
            raise ValueError(f"{module!r} is not a module's name: write my_agent:make for my_agent.py")
        for folder in self._folders:
            if module in sources.OUR_PACKAGES and (folder / f"{module}.py").is_file():
                raise ValueError(f"{folder / module}.py has the name of one of our packages: rename it")
            if local := sources.local_modules(module, folder):
                return local
        if not sources.locations(module.partition(".")[0]):
            if nearby := [path.stem for folder in self._folders for path in folder.glob("*.py")]:
                choice("module", module, nearby)
            raise ValueError(f"no module {module!r} is installed or in {self._folders[0]}")
        return {}

    def _module(self, module: str, needs: Needs) -> None:
        if module not in self._code:
            self._code[module] = self._source(module)
        if module.partition(".")[0] not in sources.OUR_PACKAGES:
            needs.files |= self._code[module]
            needs.modules.append(module)
            needs.code |= {name: sources.digest(text) for name, text in self._code[module].items()}

    def env(self, name: str, needs: Needs) -> None:
        """Gather the code behind an env's id, `module:id` or `module:factory`."""
        if ":" in name:
            self._module(name.partition(":")[0], needs)
            return
        found = registration(name)
        entry = needs.files[REGISTRATION] = pickletools.optimize(cloudpickle.dumps(found))
        if b"cloudpickle" in entry:  # it holds code from a script or a notebook, whose edits cannot be seen
            needs.code["registration"] = uuid.uuid4().hex
            return
        needs.code["registration"] = sources.digest(entry)
        for module in found.modules():
            self._module(module, needs)

    def learner(self, use: Any, needs: Needs) -> str:
        """Gather a learner's code. One given as an object goes by its module, or else by its pickle."""
        if not isinstance(use, str):
            module, name = getattr(use, "__module__", "__main__"), own_name(use)
            if module == "__main__" or getattr(sys.modules.get(module), name, None) is not use:
                needs.files[FACTORY] = cloudpickle.dumps(use)
                return f"{name} ({uuid.uuid4().hex})"  # its edits cannot be seen, so it is never reused
            use = f"{module}:{name}"
        if ":" in use:
            self._module(use.partition(":")[0], needs)
        return use
