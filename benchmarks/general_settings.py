"""What `preset="general"` reaches on envs that we did not write: the table of docs/other-envs.md.

The settings were chosen on seeds of 1000 and up. This takes some minutes.
"""

import statistics

import gymnasium
import pettingzoo

import agents

SEEDS = range(5)
TAXI = max(name for name in gymnasium.registry if name.startswith("Taxi-"))
CLASSICS = [("FrozenLake-v1", 8000, 1000), (TAXI, 4000, 500), ("CliffWalking-v1", 1000, 1)]


def trained(name, env, episodes, seed):
    learner = agents.LEARNERS[name](env, seed=seed, preset="general")
    agents.train(learner, env, episodes, seed=seed, progress=False)
    return learner


def mean_return(name, env, episodes, tests, seed):
    return agents.evaluate(trained(name, env, episodes, seed), env, tests, seed, max_steps=200).mean[
        "agent_0"
    ]


def share_of_losses(seed):
    """After self-play, against random play, in both seats."""
    env = pettingzoo.make("aec", "classic/tictactoe-v3").unwrapped
    ours, random = trained("q-learning", env, 40_000, seed).policy, agents.RandomAgent(env, seed=seed).policy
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
    for env_id, episodes, tests in CLASSICS:
        for name in "q-learning", "sarsa":
            results = [mean_return(name, gymnasium.make(env_id), episodes, tests, seed) for seed in SEEDS]
            show(f"{env_id}, {name}", results)
    show("tic-tac-toe, share of games lost", [share_of_losses(seed) for seed in SEEDS])
    foraging = gymnasium.make("lbforaging:Foraging-5x5-2p-1f-v3", disable_env_checker=True)
    for name, episodes in ("random-agent", 0), ("q-learning", 10_000):
        result = agents.evaluate(trained(name, foraging, episodes, 0), foraging, 300)
        print(
            f"Foraging, {name}: {sum(result.mean.values()):.2f} in {result.steps.mean():.1f} steps",
            flush=True,
        )
