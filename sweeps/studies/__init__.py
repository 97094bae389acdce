"""The built-in studies, the schema of a study file, and what a user asks of a run."""
