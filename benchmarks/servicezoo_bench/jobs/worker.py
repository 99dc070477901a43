"""One job, from its configuration to its record. This is all that a worker does."""

import contextlib
import functools
import importlib
import json
import random
import sys
import time
import traceback
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from servicezoo_bench.formats import to_json
from servicezoo_bench.jobs import dependencies, measures, sources
from servicezoo_bench.jobs.envs import game_in
from servicezoo_bench.jobs.job import Job, Record
from servicezoo_bench.jobs.learners import trainer_kind
from servicezoo_bench.jobs.market import MarketExperiment
from servicezoo_bench.jobs.trainers import Trainer
from servicezoo_core.checks import UnsupportedEnv
from servicezoo_core.scores import Metric

AGENT_FILE = "agent.npz"
_code_in_memory = functools.cache(sources.our_code)


@contextlib.contextmanager
def _repeatable(seed: int) -> Iterator[None]:
    """Seed the generators that a user's agent may draw from, and give torch one thread."""
    states = random.getstate(), np.random.get_state()  # noqa: NPY002
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        threads = torch.get_num_threads()
        torch.manual_seed(seed)
        torch.set_num_threads(1)  # sums, and so results, vary with the number of threads
    try:
        yield
    finally:
        if torch:
            torch.set_num_threads(threads)
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002


@contextlib.contextmanager
def _trainer(job: Job, folder: Path) -> Iterator[Trainer]:
    """What a user's code prints stays out of `--json`."""
    with contextlib.redirect_stdout(sys.stderr), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Overriding environment")  # each run imports its modules afresh
        # These imports may be what loads torch, so they come before the seeding.
        for module in job.config["modules"]:
            importlib.import_module(module)
        make = trainer_kind(job)
        with _repeatable(job.config["seed"]):
            trainer = make(job, folder)
            try:
                yield trainer
            finally:
                for env in trainer.env, trainer.scorer.env:
                    getattr(env, "close", lambda: None)()


def check_job(job: Job) -> Mapping[str, Metric]:
    """Raise ValueError if a job cannot work, without training. Returns the metrics that its env adds."""
    with sources.unpacked(job.files) as folder, dependencies.tracing(job, folder):
        with _trainer(job, folder) as trainer:
            trainer.check()
            return trainer.scorer.definitions


def _record(trainer: Trainer) -> Record:
    game, described = game_in(trainer.env), trainer.described
    record = {
        "form": described.get("form"),
        "reward": described.get("reward_signal", game and game.reward_signal),
        "view": trainer.make_env.settings.get("view"),
        "described": described,
        "definitions": trainer.scorer.definitions,
        "fingerprint": game and game.fingerprint(),
    }
    if isinstance(trainer, MarketExperiment):
        return record | {"exact": trainer.exact, "metrics": trainer.metrics, "details": trainer.details}
    measured = {"metrics": measures.metrics(trainer), "curve": measures.curve(trainer)}
    return record | trainer.scorer.describe() | measured


def _saved(learner: Any, folder: Path) -> dict[str, bytes]:
    """The files that `learner.save` writes."""
    if not hasattr(learner, "save"):
        return {}
    folder.mkdir()
    learner.save(str(folder / AGENT_FILE))
    files = filter(Path.is_file, folder.rglob("*"))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def _described(error: BaseException, job: Job) -> str:
    """An error, with the last line of the user's own files that it passed through."""
    own = {Path(name).name for name in job.files}
    frames = [one for one in traceback.extract_tb(error.__traceback__) if Path(one.filename).name in own]
    places = [f" ({Path(one.filename).name}:{one.lineno}, in {one.name})" for one in frames]
    return f"{type(error).__name__}: {error}{''.join(places[-1:])}"


def run_job(job: Job, check_code: bool = True) -> Record:
    """The job's record, as plain JSON values, but for the bytes in "agent". A run that fails has one too."""
    began, config = time.process_time(), job.config
    try:
        if check_code and config["code"]["servicezoo"] != _code_in_memory():
            raise ValueError("this worker has other servicezoo code than the process that started the sweep")
        with sources.unpacked(job.files) as folder, dependencies.tracing(job, folder) as used:
            with _trainer(job, folder) as trainer:
                trainer.run()
                record = _record(trainer)
                saved = {"agent": _saved(trainer.learner, folder / "_agent")} if job.save_agent else {}
        record["metrics"]["cpu_seconds"] = time.process_time() - began
        record |= {"versions": sources.versions(*config["versions"]), "dependencies": used}
        return json.loads(to_json({"key": job.key, "status": "ok", "config": config} | record)) | saved
    except UnsupportedEnv as error:
        return job.without_result("unsupported", str(error))
    except (Exception, SystemExit) as error:
        return job.without_result("failed", _described(error, job), traceback.format_exc())
