"""Multi-Sarsa, in its joint and its factored form."""
