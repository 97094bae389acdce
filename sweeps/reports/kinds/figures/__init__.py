"""What each figure draws. A study's figures stand on the page in this order."""

from importlib import import_module

for _module in ("axes", "comparisons", "trade_offs", "curves", "searches", "cases"):
    import_module(f"{__name__}.{_module}")
