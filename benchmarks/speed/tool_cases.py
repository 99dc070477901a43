"""Solvers, scoring, readers and commands, in calls a second."""

import atexit
import copy
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from env_cases import make
from timing import Work

import ipa_envs
import wsc_envs
from wsc_envs import workflows


def _once(call: Callable[[], Any]) -> Work:
    return lambda: (call(), 1)[1]


def _scratch(name: str) -> Path:
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    return Path(folder) / name


def generate(**settings: Any) -> Work:
    return _once(lambda: make("wsc/team-v0", **settings))


def solve_graph(env_id: str, **settings: Any) -> Work:
    problem = make(env_id, **settings).game.problem
    return _once(
        lambda: wsc_envs.solve(copy.copy(problem), n_agents=4)
    )  # a copy, since solutions are remembered


def solve_id(env_id: str, **settings: Any) -> Work:
    problem = make(env_id, **settings).game.problems[0]
    return _once(lambda: wsc_envs.solve(copy.copy(problem)))


def evaluate_graph(**settings: Any) -> Work:
    env = make("wsc/team-v0", **settings)
    policy = wsc_envs.solve(env.game.problem).policy
    return _once(lambda: wsc_envs.evaluate(policy, env))


def solve_workflow(n_tasks: int, n_services: int, prune: bool) -> Work:
    problem = workflows.random_workflow_problem(n_tasks, n_services, patterns=["sequence"])

    def solve() -> None:
        if not workflows.solve(problem, prune=prune, time_limit=600).exact:
            raise RuntimeError("the solver stopped before it proved the optimum")

    return _once(solve)


def market_optimum(n_clients: int) -> Work:
    return _once(lambda: ipa_envs.optimal_welfare(ipa_envs.Market(n_clients)))


def negotiate(n_clients: int) -> Work:
    market = ipa_envs.Market(n_clients, price_step=0.2 / n_clients)
    return _once(lambda: ipa_envs.negotiate(market, ["linear"] * n_clients, initial_price=8.0))


def read_catalog(rows: int, pandas: bool) -> Work:
    drawn, path = wsc_envs.draw_services(None, rows, 0), _scratch("catalog.txt")
    lines = (",".join(f"{value:g}" for value in row.round(2)) for row in drawn.values)
    path.write_text(
        "".join(f"{line},Service{n},http://example.org/{n}?wsdl\n" for n, line in enumerate(lines))
    )
    if pandas:
        from pandas import read_csv

        return _once(lambda: read_csv(path, header=None))
    return _once(lambda: wsc_envs.load_catalog(path))


def read_measurements(users: int, services: int, numpy: bool) -> Work:
    path = _scratch("rtMatrix.txt")
    np.savetxt(path, np.random.default_rng(0).uniform(0.01, 9, (users, services)), "%.3f", "\t")
    return _once(lambda: (np.loadtxt if numpy else wsc_envs.load_measurements)(path))


def read_problem(plain_json: bool, **size: int) -> Work:
    path = _scratch("problem.json")
    wsc_envs.random_problem(size["n_states"], size["n_services"]).save(path)
    return _once(lambda: json.loads(path.read_text()) if plain_json else wsc_envs.load_problem(path))


def read_bpmn(n_tasks: int, plain_xml: bool) -> Work:
    from defusedxml import ElementTree

    stops, path = ["start", *(f"t{n}" for n in range(n_tasks)), "end"], _scratch("process.bpmn")
    parts = [
        '<startEvent id="start"/><endEvent id="end"/>',
        *(f'<task id="{name}"/>' for name in stops[1:-1]),
    ]
    parts += [
        f'<sequenceFlow id="f{n}" sourceRef="{a}" targetRef="{stops[n + 1]}"/>'
        for n, a in enumerate(stops[:-1])
    ]
    namespace = "http://www.omg.org/spec/BPMN/20100524/MODEL"
    path.write_text(
        f'<definitions xmlns="{namespace}"><process id="p">{"".join(parts)}</process></definitions>'
    )
    return _once(lambda: (ElementTree.parse if plain_xml else workflows.load_workflow)(path))


def command(words: str) -> Work:
    program = Path(sys.executable).with_name("servicezoo")
    return _once(lambda: subprocess.run([program, *words.split()], check=True, capture_output=True))
