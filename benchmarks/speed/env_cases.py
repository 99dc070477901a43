"""Our envs through each interface, and the peers that install beside them."""

from typing import Any

import drivers
import gymnasium
import numpy as np
import pettingzoo
from timing import Work

import ipa_envs  # noqa: F401 - registers its ids
import wsc_envs  # noqa: F401
from servicezoo_core.envs import vectorize


def make(env_id: str, **settings: Any) -> Any:
    if env_id in gymnasium.registry:
        return gymnasium.make(env_id, **settings)
    return pettingzoo.make("parallel", env_id, **settings)


def one_env(env_id: str, **settings: Any) -> Work:
    env = make(env_id, **settings)
    return drivers.gymnasium_steps(env) if isinstance(env, gymnasium.Env) else drivers.parallel_steps(env)


def aec(env_id: str, **settings: Any) -> Work:
    return drivers.aec_steps(pettingzoo.make("aec", env_id, **settings))


def vector(env_id: str, n_envs: int, **settings: Any) -> Work:
    if env_id in gymnasium.registry:
        envs: Any = gymnasium.make_vec(env_id, n_envs, **settings)
        return drivers.batch_steps(envs, envs.single_action_space.n, n_envs, (n_envs,))
    envs = vectorize(make(env_id, **settings), n_envs, identify=False)
    return drivers.batch_steps(envs, envs.agent_action_space.n, n_envs, envs.action_space.shape)


def whole_step(env_id: str, n_envs: int, **settings: Any) -> Work:
    """What MAPPO asks for, in agent steps: same-step resets, masks and the global state."""
    envs = vectorize(make(env_id, **settings), n_envs, team=True, autoreset_mode="SameStep")
    shape, size = envs.action_space.shape, envs.reset(seed=0)[0].nbytes
    actions = np.random.default_rng(0).integers(envs.agent_action_space.n, size=(7, *shape))
    # Whole episodes where they have a fixed length, so that their resets count.
    steps = min(envs.max_cycles, 96) if size < 2**28 else 4

    def work() -> int:
        for step in range(steps):
            outcome = envs.step(actions[step % 7])  # kept until the next, as a learner keeps it
            if envs.game.masks is not None and "action_mask" not in outcome[-1]:
                envs.action_masks()
            envs.state()
        return steps * actions[0].size

    return work


def sb3(env_id: str, n_envs: int, **settings: Any) -> Work:
    from agents.sb3 import vec_env

    envs = vec_env(make(env_id, **settings), n_envs)
    return drivers.batch_steps(envs, envs.action_space.n, n_envs, (envs.num_envs,))


def supersuit(env_id: str, n_envs: int, **settings: Any) -> Work:
    import supersuit

    one = supersuit.pettingzoo_env_to_vec_env_v1(make(env_id, **settings))
    envs = supersuit.concat_vec_envs_v1(one, n_envs, base_class="stable_baselines3")
    return drivers.batch_steps(envs, envs.action_space.n, n_envs, (envs.num_envs,))


class _OnlyDicts:
    """Builds what wsc/team-v0 returns, with fresh arrays, and has no rules."""

    def __init__(self) -> None:
        self.agents = self.possible_agents = [f"agent_{index}" for index in range(4)]
        self.mask, self.qos, self.nodes = np.ones(1000, np.int8), np.ones(4), np.arange(4)

    def action_space(self, agent: str) -> Any:
        return gymnasium.spaces.Discrete(1000)

    def reset(self, seed: int) -> None:
        pass

    def step(self, actions: Any) -> Any:
        agents, flags = self.agents, dict.fromkeys
        observations = {
            agent: {"observation": self.nodes[index], "action_mask": self.mask.copy()}
            for index, agent in enumerate(agents)
        }
        infos = {
            agent: {
                "own_reward": 0.5,
                "own_done": False,
                "illegal": False,
                "failed": False,
                "qos": self.qos.copy(),
            }
            for agent in agents
        }
        return observations, flags(agents, 2.0), flags(agents, False), flags(agents, False), infos


def only_dicts() -> Work:
    return drivers.parallel_steps(_OnlyDicts())
