"""The third step: a function for each table and figure. Those in `figures/` import Matplotlib."""

from importlib import import_module

# Importing a module registers its kinds. A study's tables stand on the page in this order.
for _module in "measures choices accuracy rankings leaderboard claims reproduction masks".split():  # noqa: SIM905
    import_module(f"{__name__}.{_module}")
