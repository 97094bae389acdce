"""Packs as Ray Tune trials."""
