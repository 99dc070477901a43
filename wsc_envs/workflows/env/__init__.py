"""What the game is built from: the rules' tables, the Box views, and the rule baselines that read them."""
