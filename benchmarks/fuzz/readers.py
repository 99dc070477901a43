"""Fuzz our file readers for a bounded time, outside CI.

python benchmarks/fuzz/readers.py [SECONDS_EACH] [SEED] [PART_OF_A_SAMPLE_NAME ...]

A reader must return or raise ValueError or OSError, quickly. What it returns must be safe to play,
so run this with NUMBA_BOUNDSCHECK=1. Inputs that break the rule are kept in fuzz-failures/.
"""

import contextlib
import io
import json
import random
import re
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import agents
import ipa_envs
import wsc_envs
from servicezoo_bench.sweep.spec import parse_spec, read_spec
from wsc_envs import workflows
from wsc_envs.workflows.workflow import workflow_as_json, workflow_from_json

ROOT = Path(__file__).parents[2]
WORKFLOWS, CATALOGS = ROOT / "tests/wsc/workflows/data", ROOT / "tests/wsc/data/catalogs"
SLOW_SECONDS = 10
TOKEN = re.compile(rb'"[^"\n]*"|[\w.+-]+')
FLOW = re.compile(rb"<[\w:]*sequenceFlow [^>]*sourceRef[^>]*/>")
KINDS = [
    b"exclusiveGateway parallelGateway inclusiveGateway eventBasedGateway".split(),
    [kind + b"EventDefinition" for kind in b"error escalation terminate timer link cancel".split()],
]
ODD = [
    *b'0 -1 1e999 1e-320 NaN null true [] {} "" "x" [[]] 0.5 1e18 99999999999999999999 , ; < \xff \0'.split(
        b" "
    )
]


def mutated_text(data: bytes, rng: random.Random) -> bytes:
    tokens, lines = list(TOKEN.finditer(data)), data.splitlines(keepends=True)
    if not tokens or rng.random() < 0.1:
        return data[: rng.randint(0, len(data))]
    if rng.random() < 0.3:
        index = rng.randrange(len(lines))
        lines[index : index + 1] = rng.choice([[], [lines[index]] * 2, [rng.choice(lines)]])
        return b"".join(lines)
    token = rng.choice(tokens)
    return data[: token.start()] + rng.choice([rng.choice(ODD), rng.choice(tokens)[0]]) + data[token.end() :]


def mutated_diagram(data: bytes, rng: random.Random) -> bytes:
    """Still well-formed, to reach the token game: a flow moved or added, or a node of another kind."""
    ids, flows = re.findall(rb'(?:source|target)Ref="([^"]*)"', data), list(FLOW.finditer(data))
    if not flows or rng.random() < 0.3:
        return mutated_text(data, rng)
    if rng.random() < 0.3:
        kinds = rng.choice(KINDS)
        found = list(re.finditer(b"|".join(kinds), data))
        old = rng.choice(found) if found else None
        return data if old is None else data[: old.start()] + rng.choice(kinds) + data[old.end() :]
    flow = rng.choice(flows)
    end = rng.choice([b"sourceRef", b"targetRef"])
    moved = re.sub(end + rb'="[^"]*"', lambda _: b'%s="%s"' % (end, rng.choice(ids)), flow[0])
    if rng.random() < 0.5:
        moved = flow[0] + moved.replace(b' id="', b' id="%d' % rng.randrange(10**6))
    return data[: flow.start()] + moved + data[flow.end() :]


def mutated_archive(data: bytes, rng: random.Random) -> bytes:
    """Damage below the zip's checksums, where only our own checks stand guard."""
    arrays = dict(np.load(io.BytesIO(data)))
    name = rng.choice([*arrays, "header", "header"])
    array = arrays[name].copy()
    if name == "header":
        array = np.frombuffer(mutated_text(array.tobytes(), rng), np.uint8)
    elif array.size and rng.random() < 0.8:
        array.reshape(-1).view(np.uint8)[rng.randrange(array.nbytes)] = rng.choice([0, 1, 7, 127, 128, 255])
    else:
        array = rng.choice([np.atleast_1d(array)[1:], array[None], np.zeros(array.shape, np.int8)])
    result = io.BytesIO()
    np.savez(result, **arrays | {name: array})
    return result.getvalue()


def play(problem: Any) -> None:
    env = wsc_envs.parallel_env(problem, 2, max_cycles=50)
    wsc_envs.evaluate(agents.RandomAgent(env, seed=0).policy, env, samples=2)


def bind(path: Path, **options: Any) -> None:
    workflow = workflows.load_workflow(path, **options)
    workflow.transfers()
    play(workflows.WorkflowProblem(workflow, n_services=2, tightness=0.5))
    try:
        saved = workflow_from_json(json.loads(json.dumps(workflow_as_json(workflow))))
    except ValueError as error:
        raise RuntimeError(f"what was read cannot be saved and opened: {error}") from None
    if saved.settings() != workflow.settings() or not np.allclose(saved.runs, workflow.runs):
        raise RuntimeError("saving changes the workflow")


def compose_from(path: Path, **options: Any) -> None:
    play(workflows.WorkflowProblem(workflows.Task("a"), wsc_envs.load_catalog(path, **options), n_services=2))


def replay_as_catalog(path: Path) -> None:
    wsc_envs.load_measurements(path).to_catalog(95)


def samples(folder: Path) -> dict[Path, Callable[[Path], Any]]:
    env = wsc_envs.parallel_env(wsc_envs.random_problem(5, 3), 2)

    def resume(path: Path) -> None:
        team = agents.load(path, env)
        agents.train(team, env, 3, progress=False)
        wsc_envs.evaluate(team.policy, env, samples=1)

    readers: dict[Path, Callable[[Path], Any]] = {
        ROOT / "tests/wsc/data/problem-v1.json": lambda path: play(wsc_envs.load_problem(path)),
        **dict.fromkeys(sorted([*WORKFLOWS.rglob("*.bpmn"), *WORKFLOWS.glob("workflow-v*.json")]), bind),
        **dict.fromkeys(
            sorted(WORKFLOWS.glob("problem-v?.npz")), lambda path: play(workflows.load_workflow_problem(path))
        ),
        CATALOGS / "prices.csv": compose_from,
        CATALOGS / "records.json": compose_from,
        CATALOGS / "by-the-spec.arff": compose_from,
        CATALOGS / "gaps.csv": lambda path: compose_from(path, drop_incomplete=True),
        ROOT / "tests/ipa/demands-v1.json": lambda path: [one.trend() for one in ipa_envs.load_demands(path)],
        ROOT / "benchmarks/servicezoo_bench/specs/fictitious-play.toml": lambda path: parse_spec(
            read_spec(path)
        ),
    }
    tasks = [
        {"id": "a", "name": "a", "parents": [], "children": ["b"], "outputFiles": ["x"]},
        {"id": "b", "name": "b", "parents": ["a"], "children": [], "inputFiles": ["x"]},
    ]
    specification = {"tasks": tasks, "files": [{"id": "x", "sizeInBytes": 10}]}
    wf_format = {"schemaVersion": "1.6", "workflow": {"specification": specification}}
    paths = [{"path_id": "paid_again", "value": "0.3"}, {"path_id": "paid_out", "value": 0.7}]
    prosimos = {"gateway_branching_probabilities": [{"gateway_id": "paid", "probabilities": paths}]}
    texts = {
        "catalog.csv": ("Name,Response Time (ms),Cost\na,1.5,2\nb,3,4\nc,5,6\n", wsc_envs.load_catalog),
        "times.txt": ("0.2\t-1\t3\n0.4\t1.5\t2\n", replay_as_catalog),
        "wf.json": (json.dumps(wf_format, indent=1), bind),
        "prosimos.json": (
            json.dumps(prosimos, indent=1),
            lambda path: bind(WORKFLOWS / "models/retry.bpmn", simulation=path),
        ),
    }
    for name, (text, reader) in texts.items():
        (folder / name).write_text(text)
        readers[folder / name] = reader
    teams = [agents.MultiSarsa(env, 0, form=form) for form in ("joint", "factored")]
    for index, team in enumerate([*teams, agents.QLearning(env, 0), agents.PrioritizedSweeping(env, 0)]):
        agents.train(team, env, 20, seed=0, progress=False)
        team.save(folder / f"checkpoint-{index}.npz")
        readers[folder / f"checkpoint-{index}.npz"] = resume
    return readers


def main(seconds: str = "10", seed: str = "0", *wanted: str) -> int:
    rng, faults = random.Random(seed), set()
    warnings.simplefilter("ignore", UserWarning)  # readers warn of the rows that they leave out
    with tempfile.TemporaryDirectory() as scratch:
        for sample, reader in samples(Path(scratch)).items():
            if wanted and not any(part in sample.name for part in wanted):
                continue
            reader(sample)
            mutate = {".npz": mutated_archive, ".bpmn": mutated_diagram}.get(sample.suffix, mutated_text)
            path, deadline, tried = (
                Path(scratch) / f"trial{sample.suffix}",
                time.monotonic() + float(seconds),
                0,
            )
            while (started := time.monotonic()) < deadline:
                data = mutate(sample.read_bytes(), rng)
                path.write_bytes(mutate(data, rng) if rng.random() < 0.3 else data)
                tried += 1
                try:
                    with contextlib.suppress(ValueError, OSError):
                        reader(path)
                    if time.monotonic() - started > SLOW_SECONDS:
                        raise RuntimeError("too slow")
                except Exception as error:
                    where = traceback.extract_tb(error.__traceback__)[-1]
                    if (fault := f"{type(error).__name__} at {where.filename}:{where.lineno}") not in faults:
                        faults.add(fault)
                        kept = Path("fuzz-failures") / f"{len(faults)}-{sample.name}"
                        kept.parent.mkdir(exist_ok=True)
                        kept.write_bytes(path.read_bytes())
                        print(f"  {kept}: {fault}: {error}")
            print(f"{sample.name}: {tried:,} inputs", flush=True)
    print(f"{len(faults)} faults")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
