"""Record one episode of each composition preset as a GIF: python examples/draw_envs.py OUT_DIR [PRESET...]"""

import sys
from pathlib import Path

import pettingzoo
from PIL import Image

import wsc_envs

out = Path(sys.argv[1] if len(sys.argv) > 1 else "pictures")
out.mkdir(parents=True, exist_ok=True)
for name in sys.argv[2:] or wsc_envs.presets.PRESETS:
    env = pettingzoo.make("parallel", f"wsc/{name}-v0", render_mode="rgb_array")
    env.reset(seed=1)
    for index, agent in enumerate(env.agents):
        env.action_space(agent).seed(index)
    frames = [env.render()]
    while env.agents:
        masks = env.action_masks()
        env.step({agent: env.action_space(agent).sample(masks[agent]) for agent in env.agents})
        frames.append(env.render())
    first, *rest = (Image.fromarray(frame).quantize(128, Image.Quantize.FASTOCTREE) for frame in frames)
    with (out / f"{name}.gif").open("xb") as file:
        first.save(file, "gif", save_all=True, append_images=rest, duration=500, loop=0, optimize=True)
    print(f"{name}: {len(frames)} frames")
