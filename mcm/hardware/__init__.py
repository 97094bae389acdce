"""What the machine offers: its devices, their precisions and their free memory."""

from mcm.hardware.devices import device_name, has_bf16, on_cpu, resolve_device, resolve_precision
from mcm.hardware.fallback import FallbackWarning, first_line
from mcm.hardware.gpu import has_usable_gpu, nvidia_cards, unusable_gpu_reason
from mcm.hardware.memory import free_bytes, keep_freed_memory
from mcm.hardware.processor import denormals_flushed

__all__ = [
    "FallbackWarning",
    "denormals_flushed",
    "device_name",
    "first_line",
    "free_bytes",
    "has_bf16",
    "has_usable_gpu",
    "keep_freed_memory",
    "nvidia_cards",
    "on_cpu",
    "resolve_device",
    "resolve_precision",
    "unusable_gpu_reason",
]
