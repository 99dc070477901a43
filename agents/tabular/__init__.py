"""What the tabular learners share: encodings, the layout of tables, and checkpoints."""
