"""A sweep on a real Ray cluster, which the test starts on loopback."""

import os
import shutil
import subprocess
import sys

import pytest

import servicezoo_bench
from servicezoo_core.jit.cache import cache_folder

# The cluster runs in an empty folder, so the user's module and catalog can reach it only through Ray.
CLUSTER_AND_SWEEPS = """
import inspect, socket, subprocess, sys
import ray

def sweep(spec, out, address):
    command = ["-c", "from servicezoo_bench.cli import main; main()", "bench", spec, "--out", out]
    done = subprocess.run([sys.executable, *command, "--ray", address], cwd=sys.argv[1], timeout=300)
    print(out, "exit status:", done.returncode)

address = ray.init(
    "local", num_cpus=2, include_dashboard=False, object_store_memory=10**8, _node_ip_address="127.0.0.1"
).address_info["gcs_address"]
try:
    assert address.startswith("127.0.0.1:"), address
    sweep("killer.toml", "killed", address)
    print("jobs:", len(ray._private.state.jobs()))
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    from ray.util.client.server.server import serve

    takes_port = "port" in inspect.signature(serve).parameters  # our lowest Ray takes one address
    server = serve("127.0.0.1", port) if takes_port else serve(f"127.0.0.1:{port}")
    sweep("spec.toml", "through-client", f"ray://127.0.0.1:{port}")
    server.stop(0)
finally:
    ray.shutdown()
"""
# Seed 0 kills its worker once, as a lost node would, and seed 1 every time.
KILLER = """
import os, pathlib, signal
import my_agent

def make(env, seed, notes):
    first = not list(pathlib.Path(notes).glob(f"{seed}-*"))
    pathlib.Path(notes, f"{seed}-{os.getpid()}").touch()
    if seed == 1 or (seed == 0 and first):
        os.kill(os.getpid(), signal.SIGKILL)
    return my_agent.Agent(env, seed)
"""
LOOPBACK_ONLY = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]


def isolation():
    """A network of loopback alone, where the system offers one."""
    offered = (
        shutil.which("unshare")
        and not subprocess.run([*LOOPBACK_ONLY, "true"], capture_output=True).returncode
    )
    return LOOPBACK_ONLY if offered else []


def test_an_address_that_would_start_a_cluster_is_refused(project):
    with pytest.raises(ValueError, match="running Ray cluster"):
        servicezoo_bench.bench("spec.toml", "out", ray="local")


def test_ray_gives_the_results_of_local_workers_and_survives_a_killed_one(
    project, comparable, started, tmp_path
):
    (tmp_path / "notes").mkdir()
    (project / "killer.py").write_text(KILLER)
    learners = f"learners = [{{ use = 'killer:make', settings = {{ notes = '{tmp_path / 'notes'}' }} }}]"
    (project / "killer.toml").write_text((project / "spec.toml").read_text().split("learners")[0] + learners)
    home = tmp_path / "cluster"
    home.mkdir()
    # Without this file, a head asks cloud metadata services where it runs, even with usage statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    settings = {
        "HOME": str(home),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # take loopback, rather than look for a route out
        "SERVICEZOO_CACHE": str(cache_folder()),
    }
    command = [*isolation(), sys.executable, "-c", CLUSTER_AND_SWEEPS, project]
    result = subprocess.run(
        command, cwd=home, env=os.environ | settings, capture_output=True, text=True, timeout=700
    )
    assert result.returncode == 0, result.stderr
    assert "jobs: 2" in result.stdout  # the cluster's own driver, and the sweep
    local = servicezoo_bench.bench("spec.toml", "here", workers=1, report=False)
    assert len(local.runs) == 9  # more than twice the workers, where a callback that submits would deadlock
    assert "through-client exit status: 0" in result.stdout, result.stderr
    assert comparable(servicezoo_bench.load_results("through-client")) == comparable(local)
    started.clear()
    servicezoo_bench.bench("spec.toml", "through-client", workers=1, report=False)
    assert not started  # what Ray's workers ran is found to be up to date here

    killed = servicezoo_bench.load_results("killed").runs
    assert killed["status"].tolist() == ["ok", "failed", "ok"]
    assert "died" in killed["error"][1]
    assert (
        killed["quality"][::2].tolist()
        == local.select(None, learner="my_agent:Agent")["quality"][::2].tolist()
    )
    assert len(list((tmp_path / "notes").glob("2-*"))) == 1  # a bystander is not run again
