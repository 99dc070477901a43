"""Demand functions, and what they do in the ordinary market."""
