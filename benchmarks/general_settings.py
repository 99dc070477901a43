"""What `preset="general"` reaches on envs that we did not write: the table of docs/other-envs.md.

The settings were chosen on seeds of 1000 and up. This takes some minutes.
"""

import statistics

import gymnasium
import pettingzoo

import agents

SEEDS = range(5)
TAXI = max(name for name in gymnasium.registry if name.startswith("Taxi-"))
CLASSICS = [("FrozenLake-v1", 10_000, 1000), (TAXI, 5000, 1000), ("CliffWalking-v1", 1000, 1)]


def trained(name, env, episodes, seed):
    learner = agents.LEARNERS[name](env, seed=seed, preset="general")
    agents.train(learner, env, episodes, seed=seed, progress=False)
    return learner


def mean_return(name, env, episodes, tests, seed):
    """Of the greedy policy, summed over the agents."""
    return sum(
        agents.evaluate(trained(name, env, episodes, seed), env, tests, seed, max_steps=200).mean.values()
    )


def share_of_losses(seed):
    """After self-play, against random play, in both seats."""
    env = pettingzoo.make("aec", "classic/tictactoe-v3").unwrapped
    ours, random = trained("q-learning", env, 50_000, seed).policy, agents.RandomAgent(env, seed=seed).policy
    shares = []
    for seat, other in env.possible_agents, env.possible_agents[::-1]:
        result = agents.evaluate(agents.Team({seat: ours, other: random}), env, 1000, seed)
        shares.append((result.returns[seat] < 0).mean())
    return statistics.mean(shares)


def show(label, results):
    print(
        f"{label}: {statistics.mean(results):.4f} (from {min(results):.4f} to {max(results):.4f})", flush=True
    )


if __name__ == "__main__":
    foraging = gymnasium.make(
        "lbforaging:Foraging-5x5-2p-1f-v3", max_episode_steps=None, disable_env_checker=True
    )
    for name in "random-agent", "q-learning", "multi-sarsa":
        episodes = 0 if name == "random-agent" else 8000
        show(f"Foraging, {name}", [mean_return(name, foraging, episodes, 300, seed) for seed in SEEDS[:3]])
    for env_id, episodes, tests in CLASSICS:
        for name in "q-learning", "sarsa":
            results = [mean_return(name, gymnasium.make(env_id), episodes, tests, seed) for seed in SEEDS]
            show(f"{env_id}, {name}", results)
    show("tic-tac-toe, share of games lost", [share_of_losses(seed) for seed in SEEDS])
