"""The deep baselines that are written here."""
