"""The network: stacked members, their masks and their losses. It needs only torch and NumPy."""
