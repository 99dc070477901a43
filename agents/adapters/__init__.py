"""Envs of every common convention, behind the dicts that learners and policies speak."""
