"""Fitted detectors: the PyOD classes, their members, explanations and files."""
