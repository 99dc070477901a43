"""A sweep on a real Ray cluster, which the test starts on loopback."""

import os
import shutil
import subprocess
import sys

import servicezoo_bench
from servicezoo_core.jit.cache import cache_folder

# The cluster runs in an empty folder, so the user's module and catalog can reach it only through Ray.
CLUSTER_AND_SWEEP = """
import subprocess, sys
import ray

address = ray.init(
    "local", num_cpus=2, include_dashboard=False, object_store_memory=10**8, _node_ip_address="127.0.0.1"
).address_info["gcs_address"]
try:
    assert address.startswith("127.0.0.1:"), address
    command = ["-c", "from servicezoo_bench.cli import main; main()", "bench", "spec.toml", "--out", "on-ray"]
    subprocess.run([sys.executable, *command, "--ray", address], cwd=sys.argv[1], check=True)
    print("jobs:", len(ray._private.state.jobs()))
finally:
    ray.shutdown()
"""
LOOPBACK_ONLY = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]


def isolation():
    """A network of loopback alone, where the system offers one."""
    offered = (
        shutil.which("unshare")
        and not subprocess.run([*LOOPBACK_ONLY, "true"], capture_output=True).returncode
    )
    return LOOPBACK_ONLY if offered else []


def test_ray_gives_the_results_of_local_workers(project, comparable, tmp_path):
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
    command = [*isolation(), sys.executable, "-c", CLUSTER_AND_SWEEP, project]
    result = subprocess.run(
        command, cwd=home, env=os.environ | settings, capture_output=True, text=True, timeout=400
    )
    assert result.returncode == 0, result.stderr
    assert "jobs: 2" in result.stdout  # the cluster's own driver, and the sweep
    local = servicezoo_bench.bench("spec.toml", "here", workers=1, report=False)
    assert len(local.runs) == 9
    assert comparable(servicezoo_bench.load_results("on-ray")) == comparable(local)
