"""Our one recipe for Stable-Baselines3's PPO."""

import math
from typing import Any

from gymnasium import spaces
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.vec_env import VecExtractDictObs, VecMonitor, VecNormalize

from agents.deep.defaults import minibatch_size
from agents.sb3.policy import clock_of
from agents.sb3.scorer import CandidatePPO
from agents.sb3.slots import vec_env
from servicezoo_core.checks import whole
from servicezoo_core.game import Game
from servicezoo_core.streams import checked_seed

MINIBATCHES = 8  # in a rollout
PPO_SETTINGS: dict[str, Any] = {"batch_size": 256, "n_epochs": 4, "learning_rate": 1e-3, "device": "cpu"}
SCORER_SETTINGS: dict[str, Any] = {"n_epochs": 2, "learning_rate": 5e-3, "gae_lambda": 0.8, "ent_coef": 0.003}


def algorithm_for(game: Game) -> type[MaskablePPO] | type[PPO]:
    """The kind of PPO that `train_ppo` uses."""
    return CandidatePPO if game.view == "candidates" else PPO if game.masks is None else MaskablePPO


def settings_for(game: Game, num_envs: int) -> dict[str, Any]:
    """The arguments that `train_ppo` gives it, unless told otherwise."""
    settings = dict(PPO_SETTINGS)
    if game.view == "candidates":
        batch_size = 2 ** int(math.log2(min(minibatch_size(game), settings["batch_size"])))
        settings |= SCORER_SETTINGS | {"batch_size": batch_size}
    slots = num_envs * len(game.agents)
    return settings | {"n_steps": max(math.ceil(MINIBATCHES * settings["batch_size"] / slots), 8)}


def _wrap_evaluation_envs(callback: Any) -> None:
    """SB3 requires an evaluation env to be wrapped as the training env is. Its rewards stay unscaled."""
    if isinstance(callback, EvalCallback) and not isinstance(callback.eval_env, VecNormalize):
        envs = callback.eval_env
        if isinstance(envs.observation_space, spaces.Dict):  # a Gymnasium env shows its mask there
            envs = VecExtractDictObs(envs, "observation")
        callback.eval_env = VecNormalize(VecMonitor(envs), training=False, norm_obs=False, norm_reward=False)
    inner = callback if isinstance(callback, list) else getattr(callback, "callbacks", [])
    for one in filter(None, [*inner, getattr(callback, "callback", None)]):
        _wrap_evaluation_envs(one)


def train_ppo(
    env: Any,
    steps: int,
    seed: int | None = None,
    num_envs: int = 16,
    *,
    callback: Any = None,
    **settings: Any,
) -> MaskablePPO | PPO:
    """Train one model for all agents, on rewards scaled by `VecNormalize`.

    In the candidates view it is a `CandidatePPO`. Otherwise it is an MLP, under MaskablePPO if the env has
    masks and PPO if not.

    Args:
        env: One of our Gymnasium or PettingZoo parallel envs, without wrappers. It is not stepped.
        steps: Env steps over the whole batch, rounded up to whole rollouts. SB3's own `num_timesteps`
            counts agent steps.
        seed: Decides the weights, the actions and the envs' seeds.
        num_envs: The size of the batch.
        callback: Passed to `learn`. The env of an `EvalCallback` needs no wrappers.
        **settings: PPO's arguments, laid over the recipe's. `policy="MlpPolicy"` replaces the scorer.

    Returns:
        The trained model.

    Examples:
        >>> import gymnasium, wsc_envs
        >>> from agents import sb3
        >>> env = gymnasium.make("wsc/Composition-v0", n_states=10, n_services=100, view="candidates")
        >>> model = sb3.train_ppo(env, 4000, seed=0)
        >>> wsc_envs.evaluate(sb3.as_policy(model), env).normalized > 0.5
        True
    """
    envs = vec_env(env, num_envs, step_infos=False)
    total, algorithm = whole("steps", steps, 1) * envs.n_agents, algorithm_for(env.game)
    policy = settings.pop("policy", "CandidatePolicy" if algorithm is CandidatePPO else "MlpPolicy")
    if algorithm is CandidatePPO and policy != "CandidatePolicy":
        algorithm = MaskablePPO
    settings = settings_for(env.game, num_envs) | settings
    scaled = VecNormalize(VecMonitor(envs), norm_obs=False, gamma=settings.get("gamma", 0.99))
    # NumPy's global generator, which SB3 seeds, takes 32 bits.
    model: Any = algorithm(policy, scaled, seed=checked_seed(seed) % 2**32, **settings)
    _wrap_evaluation_envs(callback)
    model.raw_observations = True  # these two are saved with the model, for `as_policy`
    model.trained_episode = clock_of(model.learn(total, callback=callback))
    return model
