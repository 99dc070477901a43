"""Where jobs run: in this process, on local workers, or on a Ray cluster."""

import contextlib
import itertools
import os
import threading
from collections.abc import Generator, Iterator, Sequence
from concurrent import futures
from multiprocessing.connection import Connection, Pipe
from typing import Any

import joblib
from joblib.externals import loky

from servicezoo_bench.jobs.dependencies import has_stale_modules
from servicezoo_bench.jobs.job import Job, Record
from servicezoo_bench.jobs.worker import run_job

CRASH = "its worker process died: out of memory, a crash in compiled code, or a lost node"
_AHEAD = 2  # jobs handed to Ray for each of its CPUs
_RETRIES = 2  # on Ray, where a worker also dies with its node
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def _exit_with_parent(lifeline: Connection) -> None:
    """The parent holds the pipe's other end, which the system closes however that process ends."""

    def wait() -> None:
        with contextlib.suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


def _on_workers(jobs: Sequence[Job], count: int) -> Iterator[Record]:
    """Each worker is a pool of its own, so that a crash takes only the run that caused it."""
    lifeline, held = Pipe(duplex=False)
    threads = {name: os.environ.get(name, "1") for name in _THREAD_LIMITS}
    waiting, pools = iter(jobs), []
    running: dict[futures.Future[Record], tuple[Job, Any]] = {}

    def start(job: Job, pool: Any = None) -> None:
        if pool is None:
            pool = loky.ProcessPoolExecutor(
                1, initializer=_exit_with_parent, initargs=(lifeline,), env=threads
            )
            pools.append(pool)
        running[pool.submit(run_job, job)] = job, pool

    with lifeline, held:
        try:
            for job in itertools.islice(waiting, count):
                start(job)
            while running:
                for future in futures.wait(running, return_when=futures.FIRST_COMPLETED).done:
                    job, pool = running.pop(future)
                    crashed = isinstance(future.exception(), futures.BrokenExecutor)
                    for following in itertools.islice(waiting, 1):
                        start(following, None if crashed else pool)
                    yield job.without_result("failed", CRASH) if crashed else future.result()
        finally:
            for pool in pools:
                pool.shutdown(kill_workers=True)


@contextlib.contextmanager
def _cluster(address: str) -> Iterator[Any]:
    if address.strip() in ("", "local"):  # to Ray, these mean "start a cluster"
        raise ValueError(
            f'need the address of a running Ray cluster, such as "ray://HOST:10001", not {address!r}'
        )
    try:
        import ray

        if address.startswith("ray://"):
            import grpc  # noqa: F401
    except ModuleNotFoundError:
        raise ValueError('running on Ray needs an extra: pip install "servicezoo[ray]"') from None
    if ray.is_initialized():
        yield ray
        return
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        ray.init(address=address, log_to_driver=False, logging_level="error")
    except (ConnectionError, RuntimeError) as error:
        raise OSError(
            f"could not join the Ray cluster at {address}: {error}\nFrom a machine that is not one of its "
            "nodes, the address is ray://HOST:10001."
        ) from None
    try:
        yield ray
    finally:
        ray.shutdown()


def _on_ray(jobs: Sequence[Job], workers: int | None, ray: Any) -> Iterator[Record]:
    """This thread does all the waiting: Ray's client would deadlock on a submission from its callbacks."""
    task, errors = ray.remote(num_cpus=1, max_retries=_RETRIES)(run_job), ray.exceptions
    waiting = iter(jobs)
    running: dict[Any, Job] = {}
    try:
        while True:
            # Asked each time, since a cluster grows and shrinks.
            room = workers or _AHEAD * max(int(ray.cluster_resources().get("CPU", 1)), 1)
            running |= {
                task.remote(job): job for job in itertools.islice(waiting, max(room - len(running), 0))
            }
            if not running:
                return
            (done,), _ = ray.wait(list(running))
            job = running.pop(done)
            try:
                yield ray.get(done)
            except (
                errors.WorkerCrashedError,
                errors.OutOfMemoryError,
                errors.NodeDiedError,
                errors.ObjectLostError,
            ):
                yield job.without_result("failed", CRASH)
            except errors.RayError as error:
                raise OSError(
                    f"Ray could not run a job. Is servicezoo installed on every node? {error}"
                ) from None
    finally:
        for reference in running:
            ray.cancel(reference, force=True)


def execute(jobs: Sequence[Job], workers: int | None, ray: str | None) -> Generator[Record, None, None]:
    """Each job's record, as it ends. By default each CPU has a worker.

    A single worker is this process, unless it may hold modules from before an edit.
    """
    if not jobs:
        return
    if ray is not None:
        with _cluster(ray) as cluster:
            yield from _on_ray(jobs, workers, cluster)
    elif (count := workers or joblib.cpu_count()) > 1 or has_stale_modules(jobs):
        yield from _on_workers(jobs, count)
    else:
        yield from (run_job(job, check_code=False) for job in jobs)
