"""IPPO and MAPPO: PPO with one policy for all agents, and a critic that is local or centralised.

The whole algorithm is here: `_collect` plays, `advantages` looks back, and `_update` learns.
"""

import copy
import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from agents.deep import checkpoint, defaults
from agents.deep.networks import Actor, Critic, Inputs
from agents.deep.policy import NetworkPolicy
from agents.deep.settings import Settings, showing_settings
from servicezoo_core.adapters.vector import TeamVectorEnv
from servicezoo_core.checks import whole
from servicezoo_core.game import OWN_DONE, OWN_REWARD, WAITING
from servicezoo_core.io.files import FilePath
from servicezoo_core.io.progress import progress_bar
from servicezoo_core.streams import MAX_SEED, checked_seed


class Rollout(NamedTuple):
    """Each field is [step, env, agent, ...], or [step, env, ...] where it is the same for the team."""

    context: Tensor  # these three are the `Inputs`
    candidates: Tensor | None
    masks: Tensor | None
    memory: Tensor | None  # the GRU's state before the step
    state: Tensor | None  # the global state, for a centralised critic
    actions: Tensor
    log_probs: Tensor
    acting: Tensor  # whether the action mattered: the agent was neither done nor waiting
    rewards: Tensor
    cut_values: Tensor  # the value of the last observation where an episode was truncated, and else 0
    ended: Tensor


class Curve(NamedTuple):
    """A learning curve, with a point for each rollout in which an episode ended.

    Examples:
        >>> import pettingzoo, wsc_envs
        >>> from agents import deep
        >>> env = pettingzoo.make("parallel", "wsc/vacation-v0")
        >>> curve = deep.IPPO(env, seed=0).train(env, 320)
        >>> int(curve.steps[-1])
        320
    """

    steps: np.ndarray  # the env steps so far
    returns: np.ndarray  # the mean over those episodes and the agents, in the env's reward


@dataclasses.dataclass
class _Play:
    """Where the batch stands between two rollouts."""

    observations: np.ndarray
    info: dict[str, Any]
    returns: np.ndarray  # [env] of the episodes under way


def _masks(envs: TeamVectorEnv, info: dict[str, Any]) -> np.ndarray | None:
    return (
        info.get("action_mask") if envs.game.masks is None or "action_mask" in info else envs.action_masks()
    )


def advantages(rollout: Rollout, values: Tensor, last_values: Tensor, settings: Settings) -> Tensor:
    """Generalized advantage estimation (Schulman et al., 2016)."""
    going_on = settings.gamma * ~rollout.ended.unsqueeze(-1)
    next_values = torch.cat([values[1:], last_values[None]])
    result = rollout.rewards + going_on * next_values + settings.gamma * rollout.cut_values - values
    for step in reversed(range(len(result) - 1)):
        result[step] += settings.gae_lambda * going_on[step] * result[step + 1]
    return result


class IPPO:
    """Independent PPO (de Witt et al., 2020): each agent's critic sees what that agent sees.

    The agents share one policy. In the candidates view it is a scorer that carries over to unseen problems,
    in an index view a table of logits, and otherwise an MLP.

    Args:
        env: One of our envs or batches, from which it takes the spaces. It is not stepped.
        seed: Decides the weights, the actions and the envs' seeds.
        device: Where the networks run, as torch names it.
        **settings: Any field of `Settings`.

    Examples:
        >>> import pettingzoo, wsc_envs
        >>> from agents import deep
        >>> env = pettingzoo.make("parallel", "wsc/vacation-v0", view="candidates")
        >>> team = deep.IPPO(env, seed=0)
        >>> curve = team.train(env, 4000)
        >>> wsc_envs.evaluate(team.policy, env).normalized > 0.5
        True
    """

    name: ClassVar[str] = "ippo"
    centralised: ClassVar[bool] = False
    views: ClassVar[tuple[str, ...]] = ("candidates", "index", "normalized", "flat")  # the best first

    @showing_settings
    def __init__(self, env: Any, seed: int | None = 0, *, device: str = "cpu", **settings: Any) -> None:
        self.seed, self.device = checked_seed(seed), torch.device(device)
        self.game, self.layout, self.settings = defaults.resolve(env, settings)
        self.num_envs = defaults.batch_size(self.game, self.settings)  # what a sweep's batch gets
        self.rng = np.random.default_rng(self.seed)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(self.rng.integers(MAX_SEED)))
            self.actor = Actor(self.layout, self.settings).to(self.device)
            state_width = int(np.prod(self.game.state_space.shape)) if self.centralised else None
            self.critic = Critic(self.layout, self.settings, state_width).to(self.device)
        self._actor_weights = list(self.actor.parameters())
        groups: list[dict[str, Any]] = [
            {"params": self._actor_weights, "weight_decay": self.settings.weight_decay},
            {"params": self.critic.parameters(), "weight_decay": 0.0},
        ]
        self.optimizer = torch.optim.AdamW(groups, self.settings.learning_rate, eps=1e-5, fused=True)
        self.steps = self.episode = 0

    @property
    def policy(self) -> NetworkPolicy:
        """A copy of the policy as it is now, for `evaluate`."""
        return self._policy(copy.deepcopy(self.actor))

    def _policy(self, actor: Actor) -> NetworkPolicy:
        rng = np.random.default_rng([self.seed, self.steps, 1])  # its own, so that scoring moves no training
        return NetworkPolicy(actor, self.settings, rng, self.episode)

    def train(
        self,
        envs: Any,
        budget: int,
        report: Callable[[NetworkPolicy], Any] | None = None,
        *,
        progress: bool | None = None,
    ) -> Curve:
        """Learn for `budget` more env steps, counted over the whole batch.

        Args:
            envs: One of our envs, or a team batch with same-step resets. A batch is seeded and reset.
            budget: It is rounded down to whole steps of the batch.
            report: Called with the policy after each update. Copy that policy to keep it.
            progress: Whether to show a bar; by default on a terminal, unless there is a `report`.

        Returns:
            The learning curve of this call.
        """
        budget, settings = whole("budget", budget, 1), self.settings
        envs = defaults.batch_for(envs, self.layout, settings, budget)
        if self.centralised and envs.single_state_space.shape != self.game.state_space.shape:
            raise ValueError(f"this critic was made for states of shape {self.game.state_space.shape}")
        self.game, size, horizon = envs.game, envs.num_envs, settings.horizon or 1
        total, curve = budget // size, []
        player = NetworkPolicy(self.actor, dataclasses.replace(settings, greedy=False), self.rng)
        # Env i gets seed + i, so the seed is drawn: the runs of seeds 0 and 1 must share no env.
        seed = int(self.rng.integers(2**62))
        observations, info = envs.reset(seed=seed, options={"episode": self.episode})
        play = _Play(observations, info, np.zeros(size))
        shown = False if report is not None and progress is None else progress
        with defaults.torch_threads(settings.threads), progress_bar(total * size, shown) as show:
            for done in range(0, total, horizon):
                length = min(horizon, total - done)
                rollout, last_values, returns = self._collect(envs, player, play, length)
                self._update(rollout, last_values, 1 - done / total if settings.anneal else 1.0)
                self.steps, self.episode = self.steps + length * size, envs.episode
                if returns:
                    curve.append((self.steps, np.mean(returns)))
                show((done + length) * size)
                if report is not None:
                    report(self._policy(self.actor))
        return Curve(*np.reshape(curve, (-1, 2)).T)

    def _tensor(self, array: Any, dtype: Any = torch.float32) -> Tensor:
        return torch.as_tensor(array, dtype=dtype, device=self.device)

    @torch.no_grad()
    def _collect(
        self, envs: TeamVectorEnv, player: NetworkPolicy, play: _Play, length: int
    ) -> tuple[Rollout, Tensor, list[float]]:
        """Play `length` steps. Also returns the values after the last, and each finished episode's return."""
        observations, info, steps, returns = play.observations, play.info, [], []
        for _ in range(length):
            acting = np.ones(observations.shape[:2], bool)
            acting[info.get(OWN_DONE, False) | info.get(WAITING, False)] = False
            state = self._tensor(envs.state()).flatten(1) if self.centralised else None
            inputs, memory, actions, log_probs = player.decide(observations, _masks(envs, info))
            observations, rewards, terminated, truncated, info = envs.step(player.for_env(actions))
            ended, cut = (terminated | truncated)[:, 0], (truncated & ~terminated)[:, :1]
            play.returns += rewards.mean(axis=1)
            if self.settings.own_reward:
                rewards = np.where(ended[:, None], info.get("final_info", info)[OWN_REWARD], info[OWN_REWARD])
            cut_values = torch.zeros_like(log_probs)
            if cut.any():
                last = observations.copy()
                last[ended] = info["final_obs"][ended]
                cut_values = self._values(player, last, None, info["final_state"]) * self._tensor(cut)
            if ended.any():
                returns += play.returns[ended].tolist()
                play.returns[ended] = 0.0
                player.forget(ended)
            outcome = self._tensor(acting), self._tensor(rewards), cut_values, self._tensor(ended, torch.bool)
            steps.append((*inputs, memory, state, actions, log_probs, *outcome))
        play.observations, play.info = observations, info
        fields: Any = (None if field[0] is None else torch.stack(field) for field in zip(*steps, strict=True))
        return Rollout(*fields), self._values(player, observations, _masks(envs, info), envs.state()), returns

    def _values(self, player: NetworkPolicy, observations: Any, masks: Any, states: np.ndarray) -> Tensor:
        state = self._tensor(states).flatten(1) if self.centralised else None
        return self.critic(player.encode(observations, masks).context, player.memory, state)

    def _update(self, rollout: Rollout, last_values: Tensor, annealing: float) -> None:
        """Some epochs of clipped policy gradient and of value regression (Schulman et al., 2017)."""
        settings = self.settings
        with torch.no_grad():
            values = self.critic(rollout.context, rollout.memory, rollout.state)
            gains = advantages(rollout, values, last_values, settings)
            targets, weights = gains + values, rollout.acting / rollout.acting.sum().clamp(min=1)
            # The envs run in step, so the critic errs alike in all of them: centre each step by itself.
            axes = (1, 2) if gains.shape[1] >= defaults.LEAST_ENVS else (0, 1, 2)
            gains -= (weights * gains).sum(axes, True) / weights.sum(axes, True).clamp(min=1e-12)
            gains /= (weights * gains.square()).sum().sqrt() + 1e-8
            self.actor.adapt(Inputs(*rollout[:3]), rollout.actions, rollout.rewards, rollout.acting)
            self.critic.adapt(rollout.context, rollout.state, targets)
        for group in self.optimizer.param_groups:
            group["lr"] = settings.learning_rate * annealing
        bonus = (settings.entropy or 0.0) * annealing

        # A minibatch holds whole teams, [1, team, agent, ...]; with a GRU, [step, env, agent, ...].
        data: list[Any] = [*rollout, gains, targets]
        if rollout.memory is None:
            data = [None if field is None else field.flatten(0, 1)[None] for field in data]
        n_minibatches = min(max(round(gains.numel() / (settings.minibatch or 1)), 4), data[0].shape[1])
        for _ in range(settings.epochs):
            order = self._tensor(self.rng.permutation(data[0].shape[1]), torch.int64)
            for rows in order.tensor_split(n_minibatches):
                *fields, gain, target = (
                    None if field is None else field.index_select(1, rows) for field in data
                )
                batch = Rollout(*fields)
                first_memory = None if batch.memory is None else batch.memory[0]
                choices, _ = self.actor(Inputs(*batch[:3]), first_memory, batch.ended)
                ratio = (choices.log_prob(batch.actions) - batch.log_probs).exp()
                clipped = torch.min(ratio * gain, ratio.clamp(1 - settings.clip, 1 + settings.clip) * gain)
                objective = clipped + bonus * choices.entropy()
                errors = (
                    self.critic(batch.context, batch.memory, batch.state) - target
                ) / self.critic.returns.std
                loss = 0.5 * errors.square().mean() - (batch.acting * objective).mean()
                self.optimizer.zero_grad()
                loss.backward()
                torch.nn.utils.clip_grad_norm_(self._actor_weights, settings.max_grad_norm, foreach=True)
                self.optimizer.step()

    def describe(self) -> dict[str, Any]:
        """The network and the settings in force, as JSON values."""
        form = "table" if self.actor.table is not None else "mlp" if self.actor.scorer is None else "scorer"
        return {"form": form, "settings": dataclasses.asdict(self.settings)}

    def save(self, path: FilePath, *, overwrite: bool = False) -> None:
        """Write the weights, the optimizer and the settings to an .npz file, without pickle."""
        checkpoint.save(self, path, overwrite)

    @classmethod
    def load(cls, path: FilePath, env: Any, *, device: str = "cpu", transfer: bool = False) -> Self:
        """Read what `save` wrote, to score it or to train on.

        Args:
            path: The file.
            env: An env like the one that it was trained on. A candidate scorer takes any problem; on one of
                another size, the part of MAPPO's critic that reads the global state starts anew.
            device: Where the networks run.
            transfer: Whether to load a table or an MLP onto another problem than it was trained on.
        """
        return checkpoint.load(cls, path, env, device, transfer)

    def __repr__(self) -> str:
        network, n_agents = self.describe()["form"], len(self.game.agents)
        return f"{type(self).__name__}({network}, {n_agents} agents, {self.steps:,} steps, seed={self.seed})"


class MAPPO(IPPO):
    """Multi-agent PPO (Yu et al., 2022): `IPPO` with a critic that also sees the global state and the team.

    Only training is centralised: each agent still acts on its own observation. Arguments as for `IPPO`.

    Examples:
        >>> import pettingzoo, wsc_envs
        >>> from agents import deep
        >>> env = pettingzoo.make("parallel", "wsc/congestion-v0")
        >>> deep.MAPPO(env, seed=0, learning_rate=3e-3)
        MAPPO(table, 4 agents, 0 steps, seed=0)
    """

    name = "mappo"
    centralised = True
