"""What the env packages and the learners share. See docs/architecture.md."""

__version__ = "0.2.0"
