"""With this folder on PYTHONPATH, every Python process starts with the stand-in, Ray's workers too."""

import sys
from contextlib import ExitStack

_script = next((word for word in sys.orig_argv if word.endswith(".py")), "")
if "/ray/" not in _script or _script.endswith("default_worker.py"):  # Ray's services need no torch.
    import stand_in

    _until_exit = ExitStack()
    _until_exit.enter_context(stand_in.installed())
