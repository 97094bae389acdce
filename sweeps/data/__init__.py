"""Datasets, and the splits that fits are trained and judged on."""
