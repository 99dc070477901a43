"""MAPPO on the marketplace, scored on problems that it never met. Needs `pip install "servicezoo[deep]"`."""

import pettingzoo

import wsc_envs
from agents import deep

train, test = (
    pettingzoo.make("parallel", "wsc/marketplace-v0", view="candidates", pool=pool, pool_size=size)
    for pool, size in (("train", 200), ("test", 20))
)
team = deep.MAPPO(train, seed=0)
team.train(train, 60_000)
print(wsc_envs.evaluate(team.policy, test))
