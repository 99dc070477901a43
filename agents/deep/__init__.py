"""IPPO and MAPPO on our batched envs. It needs the `deep` extra, so `import agents` leaves it alone."""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f'{error}. Deep RL needs an extra: pip install "servicezoo[deep]"') from error

from agents.deep.policy import NetworkPolicy
from agents.deep.ppo import IPPO, MAPPO, Curve
from agents.deep.settings import Settings

__all__ = ["IPPO", "MAPPO", "Curve", "NetworkPolicy", "Settings"]
