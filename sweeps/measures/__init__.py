"""Measurements of MCM other than its accuracy. Their arrays are stored as artifacts."""
