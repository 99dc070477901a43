"""Training and evaluating any learner on any env."""
