"""The candidate scorer of `agents.deep` as a Stable-Baselines3 policy."""

from typing import Any, ClassVar

import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from torch import Tensor, nn

from agents.deep.candidates import CandidateView
from agents.deep.networks import Actor, Critic, Inputs, Layout
from agents.deep.settings import Settings


class _Networks(nn.Module):
    """In the place of SB3's `MlpExtractor`. It gives the logits and the value themselves."""

    def __init__(self, layout: Layout, settings: Settings) -> None:
        super().__init__()
        self.actor, self.critic = Actor(layout, settings), Critic(layout, settings, None)

    def encode(self, observations: Tensor) -> Inputs:
        return self.actor.encode(observations.cpu().numpy()[None], None)

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        inputs = self.encode(observations)
        return self.actor(inputs)[0].log_probs[0], self.critic(inputs.context, None, None).T

    def forward_actor(self, observations: Tensor) -> Tensor:
        return self.actor(self.encode(observations))[0].log_probs[0]

    def forward_critic(self, observations: Tensor) -> Tensor:
        return self.critic(self.encode(observations).context, None, None).T


class CandidatePolicy(MaskableActorCriticPolicy):
    """Scores every candidate with one small network. `CandidatePPO` fills in its arguments.

    Args:
        candidate_features: The names in the env's metadata.
        agent_features: Likewise.
        hidden: The width of the networks that run once for each agent.
        scorer_hidden: The width of the network that runs once for each candidate.

    Examples:
        >>> import gymnasium, wsc_envs
        >>> from agents import sb3
        >>> env = gymnasium.make("wsc/Composition-v0", n_states=5, n_services=50, view="candidates")
        >>> model = sb3.CandidatePPO(sb3.CandidatePolicy, env, policy_kwargs={"scorer_hidden": 32})
        >>> model.policy_kwargs["candidate_features"] == list(env.metadata["candidate_features"])
        True
    """

    def __init__(
        self,
        *arguments: Any,
        candidate_features: list[str],
        agent_features: list[str],
        hidden: int = Settings.hidden,
        scorer_hidden: int = Settings.scorer_hidden,
        **options: Any,
    ) -> None:
        self._view = CandidateView(tuple(candidate_features), tuple(agent_features))
        self._widths: dict[str, Any] = {"hidden": hidden, "scorer_hidden": scorer_hidden}
        super().__init__(*arguments, **options)

    def _build(self, lr_schedule: Any) -> None:
        layout = Layout(self.observation_space, self.action_space, self._view)
        self.mlp_extractor: Any = _Networks(layout, Settings(**self._widths))
        self.action_net, self.value_net = nn.Identity(), nn.Identity()
        self.optimizer = self.optimizer_class(self.parameters(), lr=lr_schedule(1), **self.optimizer_kwargs)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | self._view._asdict() | self._widths


class CandidatePPO(MaskablePPO):
    """MaskablePPO with the policy "CandidatePolicy", for any env in the candidates view.

    Before each update it fits what the scorer does not learn by gradient: the scale of its inputs, and the
    estimate of immediate reward by which it ranks candidates. Its arguments are those of MaskablePPO.

    Examples:
        >>> import gymnasium, wsc_envs
        >>> from agents import sb3
        >>> env = gymnasium.make("wsc/Composition-v0", n_states=5, n_services=50, view="candidates")
        >>> model = sb3.CandidatePPO("CandidatePolicy", env, n_steps=64, seed=0).learn(64)
        >>> type(model.policy).__name__
        'CandidatePolicy'
    """

    policy_aliases: ClassVar[dict[str, Any]] = {"CandidatePolicy": CandidatePolicy}

    def _setup_model(self) -> None:
        if "candidate_features" not in self.policy_kwargs and self.env is not None:
            view = CandidateView.of(self.env.get_attr("metadata", 0)[0])
            if view is None:
                raise ValueError('CandidatePPO needs an env made with view="candidates"')
            self.policy_kwargs = self.policy_kwargs | {
                key: list(names) for key, names in view._asdict().items()
            }
        super()._setup_model()

    def train(self) -> None:
        buffer, networks = self.rollout_buffer, self.policy.mlp_extractor
        observations, actions, rewards, returns = (
            buffer.to_torch(array, copy=False).flatten(0, 1)
            for array in (buffer.observations, buffer.actions, buffer.rewards, buffer.returns)
        )
        with torch.no_grad():
            inputs = networks.encode(observations)
            networks.actor.adapt(inputs, actions.long(), rewards, torch.ones_like(rewards))
            networks.critic.adapt(inputs.context, None, returns)
        super().train()
