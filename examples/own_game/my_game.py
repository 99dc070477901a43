"""A game of your own: each round, every courier picks a job, and those who collide split its pay."""

from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from servicezoo_core.family import Baseline, Family
from servicezoo_core.game import Game, Policy, Rules
from servicezoo_core.jit import kernel
from servicezoo_core.registry import register_team


class Info(NamedTuple):
    rivals: np.ndarray  # [env, agent] the others who picked the same job


@kernel
def reset(world, env):
    for agent in range(world.frame.reward.shape[1]):
        world.frame.observation[env, agent, 0] = 0
        world.info.rivals[env, agent] = 0


@kernel
def step(world, actions, env):
    (pay,), frame = world.model, world.frame
    now, couriers = frame.cycles[env], actions.shape[1]
    for agent in range(couriers):
        crowd = 0
        for other in range(couriers):
            crowd += actions[env, other] == actions[env, agent]
        frame.reward[env, agent] = pay[now, actions[env, agent]] / crowd
        frame.observation[env, agent, 0] = now + 1
        world.info.rivals[env, agent] = crowd - 1
    frame.terminated[env] = now + 1 == len(pay)


class Couriers(Game):
    name, rules = "couriers", Rules(reset, step)
    reward_signal, reward_bounds = "individual", (0.0, 1.0)

    def __init__(self, n_agents=2, n_jobs=5, rounds=3, problem_seed=0):
        if not 1 <= n_agents <= n_jobs or rounds < 1:  # kernels check nothing
            raise ValueError("need a round, a courier, and a job for each courier")
        pay = np.random.default_rng(problem_seed).random((rounds, n_jobs))
        self.agents = [f"courier_{index}" for index in range(n_agents)]
        self.model, self.problems, self.max_cycles = (pay,), [(pay, self.agents)], rounds
        self.observation_sizes, self.action_space = (rounds + 1,), spaces.Discrete(n_jobs)
        self.state_space = spaces.Box(0, rounds)

    def allocate(self, n_envs):
        return (), Info(np.zeros((n_envs, len(self.agents)), np.int64))

    def states(self, world):
        return world.frame.observation[:, 0].astype(np.float32)


class Solution(NamedTuple):
    quality: float  # by default, the agents' mean return
    exact: bool
    policy: Policy


def same_job(game, *, seed, episode):
    """Courier i always takes job i: nobody collides, and nobody looks at the pay."""
    return lambda observations, infos: {agent: job for job, agent in enumerate(game.agents)}


class CourierFamily(Family):
    about, game, draws_problems = "Couriers who pick jobs", Couriers, True
    baselines = {"same-job": Baseline(same_job, "Courier i always takes job i")}  # noqa: RUF012

    def solve(self, problem):
        """Each courier takes another of the best-paid jobs."""
        pay, agents = problem
        best = np.argsort(-pay)[:, : len(agents)]

        def policy(observations, infos):
            return {agent: best[observations[agent], rank] for rank, agent in enumerate(agents)}

        return Solution(np.take_along_axis(pay, best, axis=1).sum() / len(agents), True, policy)


register_team("mine/couriers-v0", Couriers, family=CourierFamily, about="Split up over the best-paid jobs")
