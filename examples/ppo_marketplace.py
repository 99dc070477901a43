"""MAPPO on the marketplace, scored on problems that it never met: python ppo_marketplace.py [ENV_STEPS]

Needs `pip install "servicezoo[deep]"`.
"""

import sys

import pettingzoo

import wsc_envs
from agents import deep

train, test = (
    pettingzoo.make("parallel", "wsc/marketplace-v0", view="candidates", pool=pool, pool_size=size)
    for pool, size in (("train", 200), ("test", 20))
)
team = deep.MAPPO(train, seed=0)
team.train(train, int(sys.argv[1]) if sys.argv[1:] else 60_000)
print(wsc_envs.evaluate(team.policy, test))
