"""Other people's envs and learners. These run in an environment of their own: see peer-requirements.txt."""

from typing import Any

import numpy as np
from drivers import STEPS, batch_steps
from timing import Work


def envpool_frozen_lake(n_envs: int) -> Work:
    import envpool

    return batch_steps(
        envpool.make_gymnasium("FrozenLake-v1", num_envs=n_envs), 4, n_envs, (n_envs,), np.int32
    )


def gymnax_four_rooms(n_envs: int, scan: bool) -> Work:
    import gymnax
    import jax

    env, params = gymnax.make("FourRooms-misc")
    key = jax.random.key(0)
    _, state = jax.vmap(env.reset, (0, None))(jax.random.split(key, n_envs), params)
    actions = jax.random.randint(key, (STEPS, n_envs), 0, 4)

    @jax.jit
    def step(carry: Any, action: Any) -> Any:
        key, fresh = jax.random.split(carry[0])
        keys = jax.random.split(fresh, n_envs)
        observation, state, *rest = jax.vmap(env.step, (0, 0, 0, None))(keys, carry[1], action, params)
        return (key, state), (observation, *rest[:-1])

    scanned, rows = jax.jit(lambda carry: jax.lax.scan(step, carry, actions)), list(actions)

    def work() -> int:
        carry = key, state
        if scan:
            jax.block_until_ready(scanned(carry))
        for action in () if scan else rows:
            carry, output = step(carry, action)
            jax.block_until_ready(output)
        return STEPS * n_envs

    return work


def jaxmarl_scanned(name: str, n_envs: int) -> Work:
    """Agent steps, under `lax.scan`. Its `step` resets within the step, and the observations are kept."""
    import jax
    import jaxmarl

    env, key, steps = jaxmarl.make(name), jax.random.key(0), max(STEPS * 64 // n_envs, 32)
    _, state = jax.vmap(env.reset)(jax.random.split(key, n_envs))
    drawn = jax.random.randint(key, (len(env.agents), steps, n_envs), 0, 3)
    actions = dict(zip(env.agents, drawn, strict=True))

    def step(carry: Any, action: Any) -> Any:
        key, fresh = jax.random.split(carry[0])
        observations, state, *rest = jax.vmap(env.step)(jax.random.split(fresh, n_envs), carry[1], action)
        return (key, state), (observations, *rest[:-1])

    scanned = jax.jit(lambda carry: jax.lax.scan(step, carry, actions))

    def work() -> int:
        jax.block_until_ready(scanned((key, state)))
        return steps * n_envs * len(env.agents)

    return work


def open_spiel_q_learners() -> Work:
    from open_spiel.python import rl_environment
    from open_spiel.python.algorithms.tabular_qlearner import QLearner

    env, learners = rl_environment.Environment("matrix_rps"), [QLearner(player, 3) for player in range(2)]

    def work() -> int:
        for _ in range(STEPS):
            start = env.reset()
            end = env.step([learner.step(start).action for learner in learners])
            for learner in learners:
                learner.step(end)
        return STEPS

    return work
