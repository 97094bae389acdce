"""`mcm doctor`: checks and times this machine's training path."""

import os
import platform
import warnings

import typer

from mcm.errors import InputError
from sweeps.cli.flags import Device

_SWITCHES = ("CUDA_VISIBLE_DEVICES", "MCM_CUDA_GRAPHS", "MCM_COMPILE", "NVIDIA_TF32_OVERRIDE")


def _say(label: str, text: object) -> None:
    print(f"{label:<11}{text}", flush=True)  # At once, so that a crash leaves the lines before it.


def doctor(device: Device = "auto") -> None:
    """Check and time training on this machine, in a form to paste into a bug report."""
    import torch

    from mcm import hardware

    _describe_machine()
    problems = []
    if device != "cpu" and (reason := hardware.unusable_gpu_reason()):
        problems.append(reason)
        device = "cpu"
    device = hardware.resolve_device(device)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # As in a sweep's workers
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", hardware.FallbackWarning)
        try:
            problems += _check_training(device)
        except InputError:
            raise
        except Exception as error:
            problems.append(f"Training on {device} failed: {type(error).__name__}: {error}")
        finally:
            torch.set_num_threads(threads)
    for warning in caught:
        _say("Warning", warning.message)
    for problem in problems:
        _say("Problem", problem)
    if problems:
        raise typer.Exit(1)
    _say("Result", "Training is sound on this machine.")


def _describe_machine() -> None:
    import torch

    from mcm import hardware
    from mcm.training.memory import GIB
    from sweeps.execution.versions import versions

    _say("Versions", ", ".join(f"{name} {version}" for name, version in versions().items()))
    _say("System", platform.platform())
    instructions = torch.backends.cpu.get_cpu_capability()
    if hardware.has_bf16("cpu"):
        instructions += " with bf16"
    free = hardware.free_bytes("cpu") / GIB
    _say("CPU", f"{hardware.device_name('cpu')}, {os.cpu_count()} cores, {instructions}, {free:.1f} GiB free")
    for card, driver in hardware.nvidia_cards():
        _say("Card", f"{card}, driver {driver}")
    if hardware.has_usable_gpu():
        major, minor = torch.cuda.get_device_capability()
        _say(
            "GPU",
            f"{hardware.device_name('cuda')} (the first of {torch.cuda.device_count()}), "
            f"compute capability {major}.{minor}, CUDA {torch.version.cuda}",
        )
    else:
        _say("GPU", "none that PyTorch can use")
    if settings := [f"{name}={os.environ[name]}" for name in _SWITCHES if name in os.environ]:
        _say("Switches", " ".join(settings))


def _check_training(device: str) -> list[str]:
    """Returns the problems that it finds."""
    from mcm.hardware import resolve_precision
    from mcm.training import checks

    chosen = resolve_precision("auto", device)
    _say("Chosen", f"device {device}, precision {chosen}")
    problems = []
    for case, found in checks.agreements(device):
        _say("Agreement", f"{case}: {found}")
        if not found.holds:
            problems.append(f"Training on {device} gives wrong numbers ({case}). Please report this.")
    speed = checks.speed(device, chosen)
    how = f"a pack of {speed.members}" if device == "cuda" else "one core"
    _say("Speed", f"{1e6 * speed.seconds:,.0f} µs per member-step ({chosen}, {how}, {speed.step_kind} step)")
    _say("Ratio", f"{speed.ratio:.2f} × the plain fp32 loop, which takes {1e6 * speed.plain_seconds:,.0f} µs")
    return problems


COMMANDS = {"doctor": doctor}
