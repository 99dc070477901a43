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

from agents.deep import checkpoint, setup
from agents.deep.networks import Actor, Critic, Inputs
from agents.deep.policy import NetworkPolicy
from agents.deep.settings import Settings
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
    """A learning curve, with a point for each rollout in which an episode ended."""

    steps: np.ndarray  # the env steps so far
    returns: np.ndarray  # the mean over those episodes and the agents, in the env's reward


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
        >>> env = pettingzoo.make("parallel", "wsc/congestion-v0", view="candidates")
        >>> team = deep.IPPO(env, seed=0)
        >>> curve = team.train(env, 40_000)
        >>> wsc_envs.evaluate(team.policy, env).normalized > 0.5
        True
    """

    name: ClassVar[str] = "ippo"
    centralised: ClassVar[bool] = False
    views: ClassVar[tuple[str, ...]] = ("candidates", "normalized", "index", "flat")  # the best first

    def __init__(self, env: Any, seed: int | None = 0, *, device: str = "cpu", **settings: Any) -> None:
        self.seed, self.device = checked_seed(seed), torch.device(device)
        self.game, self.layout, self.settings = setup.resolve(env, settings)
        self.num_envs = int(self.settings.num_envs or 0)
        self.rng = np.random.default_rng(self.seed)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(self.rng.integers(MAX_SEED)))
            self.actor = Actor(self.layout, self.settings).to(self.device)
            state_width = int(np.prod(self.game.state_space.shape)) if self.centralised else None
            self.critic = Critic(self.layout, self.settings, state_width).to(self.device)
        self._actor_weights = list(self.actor.parameters())
        parameters = [*self._actor_weights, *self.critic.parameters()]
        self.optimizer = torch.optim.Adam(parameters, self.settings.learning_rate, eps=1e-5, fused=True)
        self.steps = self.episode = 0

    @property
    def policy(self) -> NetworkPolicy:
        """A copy of the policy as it is now, for `evaluate`."""
        rng = np.random.default_rng([self.seed, self.steps, 1])
        return NetworkPolicy(copy.deepcopy(self.actor), self.settings, rng, self.episode)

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
        budget = whole("budget", budget, 1)
        envs = setup.batch_for(envs, self.layout, self.settings, budget)
        total, curve = budget // envs.num_envs, []
        player = NetworkPolicy(self.actor, dataclasses.replace(self.settings, greedy=False), self.rng)
        # Env i gets seed + i, so the seed is drawn: the runs of seeds 0 and 1 must share no env.
        self._seen = envs.reset(seed=int(self.rng.integers(2**62)), options={"episode": self.episode})
        self._returns = np.zeros(envs.num_envs)
        shown = False if report is not None and progress is None else progress
        with setup.torch_threads(self.settings.threads), progress_bar(total * envs.num_envs, shown) as show:
            for done in range(0, total, self.settings.horizon):
                length = min(self.settings.horizon, total - done)
                rollout, last_values, returns = self._collect(envs, player, length)
                self._update(rollout, last_values, 1 - done / total if self.settings.anneal else 1.0)
                self.steps, self.episode = self.steps + length * envs.num_envs, envs.unwrapped.episode
                if returns:
                    curve.append((self.steps, np.mean(returns)))
                show((done + length) * envs.num_envs)
                if report is not None:
                    rng = np.random.default_rng([self.seed, self.steps, 1])
                    report(NetworkPolicy(self.actor, self.settings, rng, self.episode))
        return Curve(*np.reshape(curve, (-1, 2)).T)

    def _tensor(self, array: Any, dtype: Any = torch.float32) -> Tensor:
        return torch.as_tensor(array, dtype=dtype, device=self.device)

    def _state(self, read: Callable[[], np.ndarray]) -> Tensor | None:
        return self._tensor(read()).flatten(1) if self.centralised else None

    @torch.no_grad()
    def _collect(self, envs: Any, player: NetworkPolicy, length: int) -> tuple[Rollout, Tensor, list[float]]:
        """Play `length` steps. Also returns the values after the last, and each finished episode's return."""
        core, (observations, info), steps, returns = envs.unwrapped, self._seen, [], []

        def masks() -> np.ndarray | None:
            if "action_mask" in info or core.game.masks is None:
                return info.get("action_mask")
            return core.action_masks()

        for _ in range(length):
            idle = (
                np.zeros(observations.shape[:2], bool) | info.get(OWN_DONE, False) | info.get(WAITING, False)
            )
            state = self._state(core.state)
            inputs, memory, actions, log_probs = player.decide(observations, masks())
            observations, rewards, terminated, truncated, info = envs.step(player.for_env(actions))
            ended, cut = (terminated | truncated)[:, 0], (truncated & ~terminated)[:, :1]
            self._returns += rewards.mean(axis=1)
            if self.settings.own_reward:
                rewards = info[OWN_REWARD]
                if ended.any():
                    rewards = np.where(ended[:, None], info["final_info"][OWN_REWARD], rewards)
            cut_values = torch.zeros_like(log_probs)
            if cut.any():
                context = player.encode(info["final_obs"], None).context
                final_state = self._state(lambda: info["final_state"])  # noqa: B023
                cut_values = self.critic(context, player.memory, final_state) * self._tensor(cut)
            if ended.any():
                returns += self._returns[ended].tolist()
                self._returns[ended] = 0.0
                player.forget(ended)
            outcome = self._tensor(~idle), self._tensor(rewards), cut_values, self._tensor(ended, torch.bool)
            steps.append((*inputs, memory, state, actions, log_probs, *outcome))
        self._seen = observations, info
        context = player.encode(observations, masks()).context
        rollout = Rollout(
            *(None if field[0] is None else torch.stack(field) for field in zip(*steps, strict=True))
        )
        return rollout, self.critic(context, player.memory, self._state(core.state)), returns

    def _update(self, rollout: Rollout, last_values: Tensor, annealing: float) -> None:
        """Some epochs of clipped policy gradient and of value regression (Schulman et al., 2017)."""
        settings = self.settings
        with torch.no_grad():
            values = self.critic(rollout.context, rollout.memory, rollout.state)
            gains = advantages(rollout, values, last_values, settings)
            targets, weights = gains + values, rollout.acting / rollout.acting.sum().clamp(min=1)
            # The envs run in step, so the critic errs alike in all of them: centre each step by itself.
            axes = (1, 2) if gains.shape[1] >= setup.LEAST_ENVS else (0, 1, 2)
            gains -= (weights * gains).sum(axes, True) / weights.sum(axes, True).clamp(min=1e-12)
            gains /= (weights * gains.square()).sum().sqrt() + 1e-8
            self.actor.adapt(Inputs(*rollout[:3]), rollout.actions, rollout.rewards)
            self.critic.adapt(rollout.context, rollout.state, targets)
        self.optimizer.param_groups[0]["lr"] = settings.learning_rate * annealing

        # A minibatch holds whole teams, [1, team, agent, ...]; with a GRU, [step, env, agent, ...].
        data = [*rollout, gains, targets]
        if rollout.memory is None:
            data = [None if field is None else field.flatten(0, 1)[None] for field in data]
        n_minibatches = min(max(round(gains.numel() / (settings.minibatch or 1)), 1), data[0].shape[1])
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
                objective = clipped + settings.entropy * annealing * choices.entropy()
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
            env: An env like the one that it was trained on. A candidate scorer takes any problem.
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
