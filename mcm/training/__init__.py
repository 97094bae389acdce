"""Training a stack of members, on a CPU or a GPU. It needs only torch and NumPy."""
