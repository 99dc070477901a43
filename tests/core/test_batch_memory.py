import platform
import subprocess
import sys

import pytest

FAULTS_A_STEP = """
import resource, numpy, pettingzoo, wsc_envs

env = pettingzoo.make("parallel", "wsc/deceptive-v0", view="candidates")
envs = wsc_envs.vectorize(env, 1024)
envs.reset(seed=0)
actions = numpy.zeros((1024, 4), int)
for rollouts in (3, 10):  # the first three warm up
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(rollouts):
        [envs.step(actions)[0] for _ in range(16)]
print((resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before) / (16 * rollouts))
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators have rules of their own")
def test_a_batch_does_not_fault_its_arrays_in_again_at_each_step():
    """In a new process, since any large array that an earlier test freed would hide it."""
    result = subprocess.run([sys.executable, "-c", FAULTS_A_STEP], capture_output=True, text=True, check=True)
    assert float(result.stdout) < 50  # a step's observations alone are 484 pages
