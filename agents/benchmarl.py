"""Any of our team envs as a BenchMARL task, on one compiled batch. It needs `pip install benchmarl`."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from benchmarl.environments import TaskClass
from gymnasium import spaces
from tensordict import TensorDict
from torchrl.data import Bounded, Categorical, Composite, Unbounded
from torchrl.envs import EnvBase, ExplorationType, set_exploration_type

from servicezoo_core.envs import vectorize
from servicezoo_core.policies import BatchPolicy, Observed

GROUP = "agents"  # BenchMARL trains each group apart; ours has all the agents
_FLAGS = ("done", "terminated", "truncated")


def _seen(observations: np.ndarray, masks: np.ndarray | None, space: Any) -> TensorDict:
    """The group's entries [env, agent, ...]. An index view becomes one-hot."""
    team = observations.shape[:2]
    features = torch.as_tensor(observations.reshape(*team, -1))
    if not isinstance(space, spaces.Box):
        sizes = [space.n] if isinstance(space, spaces.Discrete) else space.nvec
        parts = zip(features.unbind(-1), sizes, strict=True)
        features = torch.cat([torch.nn.functional.one_hot(part, int(size)) for part, size in parts], -1)
    legal = {} if masks is None else {"action_mask": torch.as_tensor(masks != 0)}
    return TensorDict({"observation": features.float(), **legal}, team)


def _group_spec(env: EnvBase, key: str) -> Composite:
    """The spec of one of the group's entries, in one env."""
    group = env.full_observation_spec_unbatched[GROUP]
    return Composite({GROUP: Composite({key: group[key]}, shape=group.shape)})


class TeamEnv(EnvBase):
    """A team batch as a TorchRL env, with the global state, and all agents in the group "agents"."""

    def __init__(self, envs: Any, seed: Any, device: Any = "cpu") -> None:
        super().__init__(device=device, batch_size=[envs.num_envs])
        self.envs, n_envs, team = envs, envs.num_envs, (envs.num_envs, len(envs.possible_agents))
        self._set_seed(seed)

        def grouped(**specs: Any) -> Composite:
            return Composite({GROUP: Composite(specs, shape=team)}, shape=[n_envs])

        space = envs.agent_action_space
        seen = {"observation": Unbounded((*team, spaces.flatdim(envs.agent_observation_space)))}
        if envs.game.masks is not None:
            seen["action_mask"] = Categorical(2, (*team, int(space.n)), dtype=torch.bool)
        observed = grouped(**seen)
        observed["state"] = Unbounded((n_envs, spaces.flatdim(envs.single_state_space)))
        self.observation_spec, self.reward_spec = observed, grouped(reward=Unbounded((*team, 1)))
        self.action_spec = grouped(
            action=Categorical(int(space.n), team)
            if isinstance(space, spaces.Discrete)
            else Bounded(envs.action_space.low, envs.action_space.high, envs.action_space.shape)
        )
        flag = Categorical(2, (n_envs, 1), dtype=torch.bool)
        self.done_spec = Composite({name: flag.clone() for name in _FLAGS}, shape=[n_envs])

    def _set_seed(self, seed: Any) -> None:
        # Env i gets seed + i, so the seed is drawn: the runs of seeds 0 and 1 must share no env.
        self._next_seed: int | None = int(np.random.default_rng(seed).integers(2**62))

    def _observed(self, observations: np.ndarray) -> TensorDict:
        envs = self.envs
        masks = None if envs.game.masks is None else envs.action_masks()
        state = torch.as_tensor(envs.state(), dtype=torch.float32).flatten(1)
        entries = {GROUP: _seen(observations, masks, envs.agent_observation_space), "state": state}
        return TensorDict(entries, self.batch_size, device=self.device)

    def _reset(self, tensordict: Any = None, **_: Any) -> TensorDict:
        chosen = None if tensordict is None else tensordict.get("_reset", None)
        options = None if chosen is None else {"reset_mask": chosen.cpu().numpy().ravel()}
        seed, self._next_seed = self._next_seed, None
        return self._observed(self.envs.reset(seed=seed, options=options)[0])

    def _step(self, tensordict: Any) -> TensorDict:
        actions, space = tensordict[GROUP, "action"].detach().cpu().numpy(), self.envs.agent_action_space
        if isinstance(space, spaces.Box):
            actions = actions.clip(space.low, space.high)
        observations, rewards, terminated, truncated, _ = self.envs.step(actions)
        result = self._observed(observations)
        result[GROUP, "reward"] = torch.as_tensor(rewards, dtype=torch.float32).unsqueeze(-1)
        for name, flags in zip(_FLAGS, (terminated | truncated, terminated, truncated), strict=True):
            result[name] = torch.as_tensor(flags[:, :1].copy())
        return result


class Task(TaskClass):
    """A task for BenchMARL's `Experiment`: its algorithms get the masks, the global state and agent ids.

    Args:
        env: One of our Gymnasium or PettingZoo parallel envs, without wrappers. It is not stepped.
        identify: Whether each observation ends with the agent's index. By default it does wherever agents
            that see the same must act differently.

    Examples:
        >>> import pettingzoo, wsc_envs
        >>> from agents.benchmarl import Task
        >>> Task(pettingzoo.make("parallel", "wsc/congestion-v0")).config["identify"]
        True
    """

    def __init__(self, env: Any, *, identify: bool | None = None) -> None:
        self._env, self._sample = env, vectorize(env, 1, team=True, identify=identify)
        self._unpaired: list[Any] | None = None
        game = self._sample.game
        config = {"problem": game.fingerprint(), "view": game.view, "identify": self._sample.identify}
        super().__init__(game.name, config)

    def _make(self, num_envs: int, seed: Any, device: Any, batches: list[Any]) -> TeamEnv:
        options = {"identify": self._sample.identify, "autoreset_mode": "Disabled"}
        batches.append(vectorize(self._env, num_envs, team=True, **options))
        env = TeamEnv(batches[-1], seed, device)
        env.experiment_batches = batches  # how `as_policy` finds the training envs, and so their clock
        return env

    def get_env_fun(
        self, num_envs: int, continuous_actions: bool, seed: int | None, device: Any
    ) -> Callable[[], EnvBase]:
        # An experiment asks twice with one seed: for test envs, then for training envs, which must differ.
        training = self._unpaired is not None
        batches = [] if self._unpaired is None else self._unpaired
        self._unpaired = None if training else batches
        stream = None if seed is None else [seed, int(training)]
        return functools.partial(self._make, num_envs, stream, device, batches)

    def supports_continuous_actions(self) -> bool:
        return isinstance(self._sample.agent_action_space, spaces.Box)

    def supports_discrete_actions(self) -> bool:
        return not self.supports_continuous_actions()

    def max_steps(self, env: EnvBase) -> int:
        return self._sample.max_cycles

    def has_render(self, env: EnvBase) -> bool:
        return False

    def group_map(self, env: EnvBase) -> dict[str, list[str]]:
        return {GROUP: list(self._sample.possible_agents)}

    def observation_spec(self, env: EnvBase) -> Composite:
        return _group_spec(env, "observation")

    def action_mask_spec(self, env: EnvBase) -> Composite | None:
        masked = self._sample.game.masks is not None
        return _group_spec(env, "action_mask") if masked else None

    def state_spec(self, env: EnvBase) -> Composite:
        return Composite(state=env.full_observation_spec_unbatched["state"])

    def action_spec(self, env: EnvBase) -> Composite:
        return env.full_action_spec_unbatched

    def info_spec(self, env: EnvBase) -> None:
        return None

    @staticmethod
    def env_name() -> str:
        return "servicezoo"


class _ExperimentPolicy(BatchPolicy):
    def __init__(self, experiment: Any, deterministic: bool) -> None:
        self._experiment, self._envs = experiment, experiment.test_env.experiment_batches[-1]
        self._exploration = ExplorationType.DETERMINISTIC if deterministic else ExplorationType.RANDOM
        self.identify, self.episode = self._envs.identify, self._envs.episode
        self.action_space = self._envs.agent_action_space
        self.reset()

    def reset(self) -> None:
        self._memory: Any = None

    def act(self, observed: Observed) -> np.ndarray:
        model, (n_envs, n_agents) = self._experiment.model_config, observed.observations.shape[:2]
        seen = _seen(observed.observations, observed.masks, self._envs.agent_observation_space)
        step = TensorDict({GROUP: seen}, [n_envs])
        if model.is_rnn:
            step["is_init"] = torch.full((n_envs, 1), self._memory is None)
            seen.update(
                model.get_model_state_spec().zero((n_envs, n_agents))
                if self._memory is None
                else self._memory
            )
        with torch.no_grad(), set_exploration_type(self._exploration):
            step = self._experiment.policy(step.to(self._experiment.config.train_device))
        self._memory = step.get(("next", GROUP), None)
        actions, space = step[GROUP, "action"].cpu().numpy(), self._envs.agent_action_space
        return actions.clip(space.low, space.high) if isinstance(space, spaces.Box) else actions


def as_policy(experiment: Any, deterministic: bool = True) -> BatchPolicy:
    """Make a policy for `evaluate` of a BenchMARL experiment on a `Task`.

    Args:
        experiment: The `Experiment`, during its run or after it.
        deterministic: Whether to take the best action, or to explore as in training.

    Returns:
        A policy on arrays, which carries a recurrent model's state through each episode.
    """
    if not isinstance(getattr(experiment, "task", None), Task):
        raise ValueError("as_policy takes a BenchMARL Experiment whose task is an agents.benchmarl.Task")
    return _ExperimentPolicy(experiment, deterministic)
