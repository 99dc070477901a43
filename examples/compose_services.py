"""Train every learner on one problem, and score each against the exact optimum."""

import agents
import wsc_envs

problem = wsc_envs.random_problem(n_states=30, n_services=100, seed=0)
env = wsc_envs.parallel_env(problem, n_agents=4)
print(f"optimum {wsc_envs.solve(problem).quality:.3f}")
for name in ("random-agent", "sarsa", "q-learning", "multi-sarsa", "prioritized-sweeping"):
    team = agents.LEARNERS[name](env, seed=0)
    history = agents.train(team, env, episodes=2000, seed=0)
    score = wsc_envs.evaluate(team.policy, env)
    print(f"{name:22}normalized {score.normalized:6.3f} after {history.invocations:,} calls")
print(f"{score.best_rule.name:22}normalized {score.best_rule.normalized:6.3f} with no training")
