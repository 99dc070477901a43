"""A run is reused only while all that it depends on is as it was."""

import ast
import importlib
import sys
import time
from pathlib import Path

import gymnasium
import pytest

from servicezoo_bench.jobs import sources
from servicezoo_bench.sweep.stamps import Stamps

READER = """
import importlib, os, pathlib, subprocess, sys
import my_agent

def make(env, seed, files=(), folder=None, package=None, asks=False):
    paths = [*map(pathlib.Path, files), *pathlib.Path(folder or "absent").glob("*")]
    paths += pathlib.Path().glob("unnamed.txt")
    action = importlib.import_module(package).ACTION if package else int(os.getenv("MY_ACTION", 0))
    if asks:
        action = int(subprocess.check_output([sys.executable, "-Ic", "print(open('asked').read())"]))
    return my_agent.Agent(env, seed, action + sum(int(path.read_text()) for path in paths))
"""
PAYING_ENV = """
import gymnasium

class Pays(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(1)

    def __init__(self, times=1):
        self.pay = 1 * times

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, self.pay, True, False, {}
"""


@pytest.fixture
def library(project, tmp_path, monkeypatch):
    """Writes a file under a folder of `sys.path`. Whatever is imported from there is forgotten afterwards."""
    (project / "reader.py").write_text(READER)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # Python misses an edit within the same second
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    before = set(sys.modules)

    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        monkeypatch.syspath_prepend(tmp_path / name.partition("/")[0])

    yield write
    for name in set(sys.modules) - before:
        if str(tmp_path) in str(getattr(sys.modules[name], "__file__", "")):
            del sys.modules[name]


@pytest.fixture
def quality(sweep, library):
    return lambda **settings: sweep(learners=[{"use": "reader:make", "settings": settings}], seeds=1).runs[
        "quality"
    ][0]


@pytest.mark.parametrize("place", ["on_path", "site-packages"])
def test_an_edit_to_a_package_that_the_agent_imports(library, quality, started, in_this_process, place):
    """The package imports the edited one in turn, and this process still holds both from before the edit."""
    library(f"{place}/outer/__init__.py", "from inner import ACTION")
    library(f"{place}/inner.py", "ACTION = 0")
    assert quality(package="outer") == quality(package="outer")
    assert len(started) == 1
    expected = quality(files=[write("one.txt", "1")])
    assert expected != quality()
    library(f"{place}/inner.py", "ACTION = 1")
    in_this_process()
    assert quality(package="outer") == expected


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    return name


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("listed.txt", {"files": ["listed.txt"]}),
        ("no_suffix", {"files": ["no_suffix"]}),
        ("inputs/inside.txt", {"folder": "inputs"}),
        ("unnamed.txt", {}),
    ],
)
def test_an_edit_to_a_file_that_the_agent_reads(quality, started, name, settings):
    expected = [quality(files=[write("plain.txt", action)]) for action in "01"]
    assert expected[0] != expected[1]
    started.clear()
    for action in 0, 1:
        write(name, str(action))
        assert quality(**settings) == quality(**settings) == expected[action]
    assert len(started) == 2


def test_a_change_to_a_variable_that_the_agent_reads(quality, started, monkeypatch, tmp_path):
    expected = [quality(files=[write("plain.txt", action)]) for action in "01"]
    started.clear()
    assert quality() == expected[0]
    for unread in "first", "second":
        monkeypatch.setenv("MY_ACTION", "0" * 20 + "1")
        monkeypatch.setenv("UNREAD", unread)
        assert quality() == expected[1]
    assert len(started) == 2
    assert not any("0" * 20 + '1"' in path.read_text() for path in tmp_path.rglob("*.json"))


def test_a_librarys_scan_of_all_variables_does_not_stop_reuse(library, quality, started, monkeypatch):
    library("site-packages/scanner.py", "import os; ACTION = 0 * len(os.environ.copy())")
    for job in "12":
        monkeypatch.setenv("JOB_NUMBER", job)
        quality(package="scanner")
    assert len(started) == 1


def test_a_run_that_asks_another_program_is_never_reused(quality):
    for action in "01":
        assert quality(files=[write("asked", action)]) == quality(asks=True)


def test_a_new_file_in_a_named_folder(quality):
    write("inputs/first.txt", "0")
    before = quality(folder="inputs")
    write("inputs/second.txt", "1")
    assert quality(folder="inputs") != before


def test_a_file_that_changes_during_the_sweep_is_not_trusted(tmp_path):
    used = {"data": [write(str(tmp_path / "data.txt"), "0")]}
    stamps = Stamps()
    assert Stamps().of(used)
    time.sleep(0.02)  # file systems round their dates
    write(used["data"][0], "1")
    assert stamps.of(used) is None


def test_an_env_from_gymnasium_register(project, sweep, started, monkeypatch):
    def paid(entry_point, **settings):
        spec = gymnasium.envs.registration.EnvSpec("Pays-v0", entry_point, kwargs=settings)
        monkeypatch.setitem(gymnasium.registry, "Pays-v0", spec)
        return sweep(envs=["Pays-v0"], seeds=1).runs["greedy_return"][0]

    write("paying.py", PAYING_ENV)
    assert paid("paying:Pays") == paid("paying:Pays") == 1
    assert len(started) == 1
    assert paid("paying:Pays", times=3) == 3
    for pay in 2, 5:
        write("paying.py", PAYING_ENV.replace("1 * times", f"{pay} * times"))
        assert paid("paying:Pays") == pay
        in_notebook = {"__name__": "__main__"}
        exec(Path("paying.py").read_text(), in_notebook)
        assert paid(in_notebook["Pays"]) == pay


def test_our_code_covers_all_that_a_worker_can_import():
    covered, bench = set(sources.our_files()), Path(sources.__file__).parents[1]
    for path in (path for path in covered if path.suffix == ".py" and path != bench / "__init__.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("servicezoo_bench"):
                assert Path(importlib.util.find_spec(node.module).origin) in covered, path
    names = {path.name for path in covered}
    assert {"market_claims.py", "sb3.py", "qws2-statistics.json", "multi_q.py", "family.py"} <= names
    assert "page.py" not in names
