"""Four agents share one MaskablePPO model on the vacation plan. Needs `pip install "servicezoo[sb3]"`."""

import torch
from sb3_contrib import MaskablePPO

import wsc_envs
from agents import sb3

torch.set_num_threads(1)  # more only slow a network this small

env = wsc_envs.parallel_env(wsc_envs.vacation_problem(), n_agents=4, reward="individual")
model = MaskablePPO("MlpPolicy", sb3.vec_env(env, 8), n_steps=32, batch_size=256, seed=0)
model.learn(20_000)

print(wsc_envs.evaluate(sb3.as_policy(model), env))
