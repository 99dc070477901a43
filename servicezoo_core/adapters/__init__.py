"""A game behind the standard APIs: the batch, and what Gymnasium and PettingZoo see of it."""
