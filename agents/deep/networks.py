"""The networks of IPPO and MAPPO. They are small, since on one core throughput decides the score."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from agents.deep.candidates import SUMMARIES, CandidateView, standings
from agents.deep.settings import Settings

MAX_TABLE = 2**20  # logits; an index view with more gets embeddings and an MLP
TABLE_GAIN = 10.0  # each entry of a table learns from few samples, so it takes longer steps
GATE = 0.2  # on the context's way to the scorer's last layer, which learns best if it moves slowly
STATE_GATE = 0.05  # on a centralised critic's wide extra input, which would drown the agent's own in noise
SUMMARY_GATE = 0.1  # likewise, on the many summaries of a candidate set that the actor reads
MASKED = -1e9  # a logit whose probability is 0, and whose term of the entropy is not NaN


class Layout(NamedTuple):
    """What one agent sees and does."""

    observations: Any  # its space, with any agent id
    actions: Any  # Discrete or Box
    view: CandidateView | None


class Inputs(NamedTuple):
    """Observations as the networks take them."""

    context: Tensor  # [..., part] indices or features; in the candidates view, the agent's and the set's
    candidates: Tensor | None  # [..., candidate, feature]
    masks: Tensor | None  # [..., action] bool; None if all are legal


class Moments(nn.Module):
    """The mean and standard deviation of what it has been shown, by column."""

    def __init__(self, width: int, least_std: float, least_rate: float = 0.0) -> None:
        super().__init__()
        self.least_std, self.least_rate = least_std, least_rate
        self.register_buffer("batches", torch.zeros(()))
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("variance", torch.ones(width))

    @property
    def std(self) -> Tensor:
        return self.variance.sqrt().clamp(min=self.least_std)

    def update(self, values: Tensor) -> None:
        rows = values.reshape(-1, len(self.mean))
        rows = rows[:: len(rows) // 4096 | 1]  # a sample is enough
        self.batches += 1
        rate = max(1 / self.batches.item(), self.least_rate)
        self.mean.lerp_(rows.mean(0), rate)
        self.variance.lerp_((rows - self.mean).square().mean(0), rate)


class StandardizedLinear(nn.Linear):
    """A linear layer on standardized inputs. It rescales its weights, which costs less than the inputs."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__(width, hidden)
        self.moments = Moments(width, least_std=0.1)
        self.register_buffer("gates", None)  # [input], if some are to count for less

    def parts(self) -> tuple[Tensor, Tensor]:
        weight = (self.weight if self.gates is None else self.weight * self.gates) / self.moments.std
        return weight, self.bias - weight @ self.moments.mean

    def forward(self, inputs: Tensor) -> Tensor:
        return nn.functional.linear(inputs, *self.parts())

    def adapt(self, inputs: Tensor) -> None:
        self.moments.update(inputs)


class Embeddings(nn.Embedding):
    """A linear layer on one-hot indices."""

    def __init__(self, sizes: list[int], hidden: int) -> None:
        super().__init__(sum(sizes), hidden)
        self.register_buffer("offsets", torch.tensor([0, *sizes[:-1]]).cumsum(0))

    def forward(self, indices: Tensor) -> Tensor:
        return super().forward(indices + self.offsets).sum(-2)

    def adapt(self, indices: Tensor) -> None:
        """Indices need no standardizing."""


class CandidateScorer(nn.Module):
    """One small network scores every candidate, so it serves any number of them, on any problem."""

    def __init__(self, n_features: int, n_own: int, context: int, hidden: int) -> None:
        super().__init__()
        self.first = StandardizedLinear(2 * n_features + 2, hidden)
        self.context = nn.Linear(context, hidden, bias=False)
        self.second = nn.Linear(hidden, hidden)
        self.last = nn.Linear(context, hidden)  # gives the last layer's weights, so the context can gate it
        for parameter in self.last.parameters():
            parameter.data *= 0.01  # so that play starts out uniform
        # A least-squares fit of the immediate reward on the chosen candidate's features. The agent's own
        # and a constant take up what does not depend on the choice.
        self.register_buffer("products", torch.zeros(n_features + n_own + 1, n_features + n_own + 2))
        self.register_buffer("worth", torch.zeros(n_features))

    def forward(self, candidates: Tensor, context: Tensor) -> Tensor:
        """Logits [..., candidate] from the rows of `standings`."""
        weight, bias = self.first.parts()
        hidden = (candidates @ weight.T).add_((self.context(context) + bias).unsqueeze(-2)).relu_()
        hidden = self.second(hidden.flatten(0, -2)).relu_().view_as(hidden)
        return (hidden * self.last(GATE * context).unsqueeze(-2)).sum(-1)

    def adapt(self, inputs: Inputs, actions: Tensor, rewards: Tensor, acting: Tensor) -> None:
        """Learn the scale of the features, and the weights by which `standings` ranks candidates."""
        assert inputs.candidates is not None
        self.first.adapt(inputs.candidates)
        rows, n_features = inputs.candidates.flatten(0, -3), len(self.worth)
        chosen = rows[torch.arange(len(rows)), actions.flatten(), :n_features]
        own = inputs.context.flatten(0, -2)[:, : -SUMMARIES * n_features]
        columns = torch.column_stack([chosen, own, torch.ones_like(chosen[:, 0]), rewards.flatten()])
        self.products += (acting.reshape(-1, 1) * columns[:, :-1]).T @ columns
        products = self.products.cpu().double() / max(self.products[-1, -2].item(), 1)
        ridge = 1e-5 * torch.eye(len(products))
        self.worth.copy_(torch.linalg.solve(products[:, :-1] + ridge, products[:, -1])[:n_features])


class Categorical:
    """A distribution over the legal actions."""

    def __init__(self, logits: Tensor, masks: Tensor | None) -> None:
        all_legal = masks is None or masks.view(torch.uint8).min()
        self.log_probs = (logits if all_legal else logits.where(masks, MASKED)).log_softmax(-1)

    def sample(self, rng: np.random.Generator) -> Tensor:
        below = self.log_probs.exp().cumsum(-1)
        draws = torch.as_tensor(1 - rng.random((*below.shape[:-1], 1), np.float32), device=below.device)
        return torch.searchsorted(below, draws * below[..., -1:]).squeeze(-1)

    def mode(self) -> Tensor:
        return self.log_probs.argmax(-1)

    def log_prob(self, actions: Tensor) -> Tensor:
        return self.log_probs.gather(-1, actions.unsqueeze(-1)).squeeze(-1)

    def entropy(self) -> Tensor:
        return -(self.log_probs.exp() * self.log_probs).sum(-1)


class Gaussian:
    """A distribution over continuous actions, on a scale where the space runs from -1 to 1."""

    def __init__(self, mean: Tensor, log_std: Tensor) -> None:
        self.normal = torch.distributions.Normal(mean, log_std.exp(), validate_args=False)

    def sample(self, rng: np.random.Generator) -> Tensor:
        mean = self.normal.mean
        draws = torch.as_tensor(rng.standard_normal(tuple(mean.shape), np.float32), device=mean.device)
        return mean + self.normal.stddev * draws

    def mode(self) -> Tensor:
        return self.normal.mean

    def log_prob(self, actions: Tensor) -> Tensor:
        return self.normal.log_prob(actions).sum(-1)

    def entropy(self) -> Tensor:
        return self.normal.entropy().sum(-1)


def _index_sizes(space: Any) -> list[int]:
    """The number of values of each part of an index observation; none for a Box."""
    if isinstance(space, spaces.Box):
        return []
    return [int(space.n)] if isinstance(space, spaces.Discrete) else space.nvec.tolist()


def _n_features(layout: Layout, settings: Settings) -> int:
    """Of each candidate, with what is remembered of it."""
    assert layout.view is not None
    remembered = 1 + len(layout.view.outcomes) if settings.memory == "services" else 0
    return len(layout.view.candidate_features) + remembered


def _first_layer(layout: Layout, settings: Settings) -> Embeddings | StandardizedLinear:
    """The layer that reads `Inputs.context`."""
    if sizes := _index_sizes(layout.observations):
        return Embeddings(sizes, settings.hidden)
    if layout.view is None:
        return StandardizedLinear(math.prod(layout.observations.shape), settings.hidden)
    width = len(layout.view.agent_features) + SUMMARIES * _n_features(layout, settings)
    return StandardizedLinear(width, settings.hidden)


class Actor(nn.Module):
    """The policy that all agents share: a candidate scorer, a table of logits, or an MLP, by the view."""

    def __init__(self, layout: Layout, settings: Settings) -> None:
        super().__init__()
        self.layout, hidden, sizes = layout, settings.hidden, _index_sizes(layout.observations)
        self.discrete = isinstance(layout.actions, spaces.Discrete)
        n_outputs = int(layout.actions.n if self.discrete else layout.actions.shape[0])
        self.gru = nn.GRUCell(hidden, hidden) if settings.memory == "gru" else None
        self.table = self.scorer = None
        if sizes and self.gru is None and math.prod(sizes) * n_outputs <= MAX_TABLE:
            self.table = nn.Parameter(torch.zeros(math.prod(sizes), n_outputs))
            self.register_buffer("strides", torch.tensor([1, *sizes[:-1]]).cumprod(0))
        else:
            self.first = _first_layer(layout, settings)
            if layout.view is not None:
                n_features, n_own = _n_features(layout, settings), len(layout.view.agent_features)
                self.scorer = CandidateScorer(n_features, n_own, hidden, settings.scorer_hidden)
                self.first.gates = torch.tensor([1.0] * n_own + [SUMMARY_GATE] * SUMMARIES * n_features)
            else:
                self.head = nn.Sequential(nn.Linear(hidden, hidden), nn.ReLU(), nn.Linear(hidden, n_outputs))
                self.head[-1].weight.data *= 0.01  # so that play starts out uniform
        self.log_std = None if self.discrete else nn.Parameter(torch.full((n_outputs,), -0.5))

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def encode(self, observations: np.ndarray, masks: np.ndarray | None, recalled: Any = None) -> Inputs:
        """Observations [env, agent, ...], their masks, and what a `ServiceMemory` recalls, as `Inputs`."""
        context, candidates = observations.reshape(*observations.shape[:2], -1), None
        if self.scorer is not None and self.layout.view is not None:
            features, own = self.layout.view.split(context)
            features = features if recalled is None else np.concatenate([features, recalled], axis=-1)
            candidates, summary = standings(features, masks, self.scorer.worth.cpu().numpy())
            context = np.concatenate([own, summary], axis=-1, dtype=np.float32)
        arrays, device = (context, candidates, None if masks is None else masks != 0), self.device
        return Inputs(*(None if one is None else torch.as_tensor(one, device=device) for one in arrays))

    def forward(
        self, inputs: Inputs, memory: Tensor | None = None, ended: Tensor | None = None
    ) -> tuple[Categorical | Gaussian, Tensor | None]:
        """The distribution of actions, and the GRU's next state.

        Args:
            inputs: Of one step [env, agent, ...], or with `ended` of several [step, env, agent, ...].
            memory: The GRU's state before the first step.
            ended: [step, env], whether the step ended an episode.
        """
        if self.table is not None:
            rows = (inputs.context * self.strides).sum(-1)
            outputs = nn.functional.embedding(rows, TABLE_GAIN * self.table)
        else:
            hidden = self.first(inputs.context).relu_()
            if memory is not None:
                remembered, memory = self._recur(hidden, memory, ended)
                hidden = hidden + remembered
            outputs = self.head(hidden) if self.scorer is None else self.scorer(inputs.candidates, hidden)
        if self.log_std is None:
            return Categorical(outputs, inputs.masks), memory
        return Gaussian(outputs, self.log_std), memory

    def _recur(self, hidden: Tensor, memory: Tensor, ended: Tensor | None) -> tuple[Tensor, Tensor]:
        assert self.gru is not None
        if ended is None:
            memory = self.gru(hidden.flatten(0, 1), memory.flatten(0, 1)).view_as(memory)
            return memory, memory
        states = []
        for step, restart in zip(hidden, ended, strict=True):
            states.append(self._recur(step, memory, None)[0])
            memory = states[-1] * ~restart[:, None, None]
        return torch.stack(states), memory

    def adapt(self, inputs: Inputs, actions: Tensor, rewards: Tensor, acting: Tensor) -> None:
        """Update what is not learnt by gradient."""
        if self.table is None:
            self.first.adapt(inputs.context)
        if self.scorer is not None:
            self.scorer.adapt(inputs, actions, rewards, acting)


class Critic(nn.Module):
    """Each agent's value. A centralised one also reads the global state, and what the whole team sees."""

    def __init__(self, layout: Layout, settings: Settings, state_width: int | None) -> None:
        super().__init__()
        hidden = settings.hidden
        self.first = _first_layer(layout, settings)
        self.memory = nn.Linear(hidden, hidden) if settings.memory == "gru" else None
        self.state = None if state_width is None else StandardizedLinear(state_width, hidden)
        self.team = None if state_width is None else nn.Linear(2 * hidden, hidden)
        self.second, self.last = nn.Linear(hidden, hidden), nn.Linear(hidden, 1)
        self.returns = Moments(1, least_std=1e-6, least_rate=0.05)

    def forward(self, context: Tensor, memory: Tensor | None, state: Tensor | None) -> Tensor:
        """Values [..., agent] from `Inputs.context`, the actor's memory before it, and the state [...]."""
        own = self.first(context)
        own = (own if self.memory is None else own + self.memory(memory)).relu_()
        hidden = self.second(own)
        if self.state is not None and self.team is not None:
            shared = self.team(torch.cat([own.mean(-2), self.state(state).relu_()], -1))
            hidden = hidden + STATE_GATE * shared.unsqueeze(-2)
        return self.last(hidden.relu_()).squeeze(-1) * self.returns.std + self.returns.mean

    def adapt(self, context: Tensor, state: Tensor | None, returns: Tensor) -> None:
        """Update the scales of inputs and values."""
        self.first.adapt(context)
        self.returns.update(returns)
        if self.state is not None:
            self.state.adapt(state)
