import numpy as np
import pytest

from servicezoo_bench import bench
from servicezoo_bench.sweep import engines, runner

AGENT = '''
import os
import numpy as np


class Agent:
    """Always plays one action, but explores with NumPy's global generator."""

    def __init__(self, env, seed, action=0, fails_on=None, dies_on=None):
        import helper

        if seed == fails_on:
            raise RuntimeError("no luck")
        if seed == dies_on:
            os._exit(1)
        self.action = action + helper.OFFSET

    def act(self, observations, infos):
        return {agent: np.random.randint(2) for agent in observations}

    def observe(self, *outcome):
        pass

    def policy(self, observations, infos):
        return dict.fromkeys(observations, self.action)
'''
SPEC = """
seeds = 3
episodes = 40
evaluations = 2
samples = 1
envs = [{ id = "wsc/team-v0", settings = { n_states = 6, n_services = 4, catalog = "services.csv" } }]
learners = ["q-learning", "my_agent:Agent", "greedy"]
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A user's working directory: spec.toml, a catalog, and an agent that imports a module beside it."""
    folder = tmp_path / "project"
    folder.mkdir()
    rows = np.random.default_rng(0).uniform(10, 90, (30, 4)).round(1)
    header = "response_time (ms),throughput (1/s),availability (%),reliability (%)"
    np.savetxt(folder / "services.csv", rows, "%g", ",", header=header, comments="")
    for name, text in {"my_agent.py": AGENT, "helper.py": "OFFSET = 0\n", "spec.toml": SPEC}.items():
        (folder / name).write_text(text)
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def comparable():
    """Everything that a sweep stores, timings aside, as text."""

    def tables(results):
        frames = results.runs.drop(columns="cpu_seconds"), results.curves, results.summary
        return [frame.to_csv() for frame in frames]

    return tables


@pytest.fixture
def small_spec():
    """A spec as a dict, with some keys replaced."""

    def make(**changes):
        envs = [{"id": "wsc/team-v0", "settings": {"n_states": 6, "n_services": 4}}]
        budget = {} if {"invocations", "steps"} & changes.keys() else {"episodes": 40}
        return {"envs": envs, "learners": ["q-learning"], "seeds": 2, "evaluations": 2} | budget | changes

    return make


@pytest.fixture
def sweep(tmp_path, small_spec):
    """Run `small_spec` with some keys replaced, in this process, and require that no run fails."""

    def run(options=None, **changes):
        results = bench(
            small_spec(**changes), tmp_path / "sweep", **{"workers": 1, "report": False} | (options or {})
        )
        assert results.failed.empty, results.failed["error"].tolist()
        return results

    return run


@pytest.fixture
def started(monkeypatch):
    """The learner of each run that is started."""
    learners, execute = [], runner.execute

    def noting(jobs, *options):
        learners.extend(job.config["learner"] for job in jobs)
        return execute(jobs, *options)

    monkeypatch.setattr(runner, "execute", noting)
    return learners


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch):
    """Modules that other tests wrote and imported would send sweeps to new processes. Call to undo."""
    real = engines.has_stale_modules
    monkeypatch.setattr(engines, "has_stale_modules", lambda jobs: False)
    return lambda: monkeypatch.setattr(engines, "has_stale_modules", real)
