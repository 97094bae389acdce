"""Whether PyTorch can use this machine's GPU, and if not, what to install."""

import os
import re
import subprocess
import warnings

import torch

from mcm.hardware.fallback import first_line

_OLDEST_DRIVERS = {"12": 525, "13": 580}  # By the major version of CUDA


def has_usable_gpu() -> bool:
    with warnings.catch_warnings(action="ignore"):  # `unusable_gpu_reason` says it in one line.
        return torch.cuda.is_available() and _kernel_fault() is None


def _kernel_fault() -> str | None:
    """PyTorch calls a card available even if the build has no code for it."""
    major, minor = torch.cuda.get_device_capability()
    if {f"sm_{major}{older}" for older in range(minor + 1)} & set(torch.cuda.get_arch_list()):
        return None  # Without running a kernel, which would take memory on the card for good.
    try:
        torch.ones(1, device="cuda").add_(1).item()
    except RuntimeError as error:
        return first_line(error)
    return None


def nvidia_cards() -> list[tuple[str, str]]:
    """Each card's name and driver version, as the driver itself lists them."""
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        listing = subprocess.run(query, capture_output=True, text=True, check=True, timeout=20).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    return re.findall(r"^(.+), (\d[\d.]*)$", listing, flags=re.MULTILINE)


def unusable_gpu_reason() -> str | None:
    """If this machine has an NVIDIA GPU that PyTorch cannot use: why, and what to install."""
    if has_usable_gpu() or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):  # Hidden on purpose
        return None
    build = f"PyTorch {torch.__version__}"
    if torch.cuda.is_available():
        capability = torch.cuda.get_device_capability()
        cure = _install("cu126" if capability < (7, 5) else "cu130")
        return (
            f"{build} cannot run on the {torch.cuda.get_device_name()}, of compute capability "
            f"{capability[0]}.{capability[1]} ({_kernel_fault()}). Install a build that still has, "
            f"or already has, code for it: {cure}"
        )
    cards = nvidia_cards()
    if not cards:
        return None
    card, driver = cards[0]
    driver_series = int(driver.partition(".")[0])
    if torch.version.cuda is None:
        cure = _install("cu130" if driver_series >= _OLDEST_DRIVERS["13"] else "cu126")
        return f"{build} was built without CUDA, so the {card} stays idle. Install a CUDA build: {cure}"
    oldest = _OLDEST_DRIVERS.get(torch.version.cuda.partition(".")[0], 0)
    if driver_series < oldest:
        cure = "Update the driver."
        if driver_series >= _OLDEST_DRIVERS["12"]:
            cure = f"Update the driver, or install a CUDA 12.6 build: {_install('cu126')}"
        return f"{build} needs NVIDIA driver {oldest} or newer, and the {card} has {driver}. {cure}"
    return (
        f"{build} cannot start CUDA on the {card} with driver {driver}. Check CUDA_VISIBLE_DEVICES, "
        "give a container its GPUs (docker run --gpus all), and restart after a driver update."
    )


def _install(build: str) -> str:
    release = torch.__version__.partition("+")[0]
    return f"pip install torch=={release}+{build} --index-url https://download.pytorch.org/whl/{build}"
