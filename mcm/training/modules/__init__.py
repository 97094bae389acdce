"""Trains a user's network: a `torch.nn.Module` with `loss(rows)` and `score(rows)`."""
