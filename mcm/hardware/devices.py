"""Which device and precision to use."""

from functools import cache

import torch

from mcm.errors import InputError, unknown_name
from mcm.hardware.gpu import has_usable_gpu, unusable_gpu_reason
from mcm.hardware.processor import processor_has_bf16, processor_name

DEVICES = ("auto", "cpu", "cuda")


def resolve_device(name: str) -> str:
    """The device that `name`, one of `DEVICES`, comes to on this machine: cpu or cuda."""
    if name not in DEVICES:
        raise unknown_name("device", name, DEVICES)
    if name == "cpu":
        return name
    if has_usable_gpu():
        return "cuda"
    if name == "auto":
        return "cpu"
    if reason := unusable_gpu_reason():
        raise InputError(f"The device is cuda, but there is no GPU that PyTorch can use. {reason}")
    raise InputError(
        "The device is cuda, but PyTorch finds no GPU here. "
        "Choose the device cpu, or install a CUDA build of PyTorch and its driver."
    )


def on_cpu(tensor: torch.Tensor) -> bool:
    return tensor.device.type == "cpu"  # torch.compile cannot trace `tensor.is_cpu`.


@cache
def has_bf16(device: str) -> bool:
    """Whether bf16 products run in hardware. Emulated ones are up to 40 times slower than fp32."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return processor_has_bf16()


def resolve_precision(name: str, device: str) -> str:
    """The precision that `name` comes to on `device`: auto is bf16 where the hardware has it."""
    if name != "auto":
        return name
    return "bf16" if has_bf16(device) else "fp32"


def device_name(device: str) -> str:
    if device == "cuda":
        return torch.cuda.get_device_name()
    return processor_name()
