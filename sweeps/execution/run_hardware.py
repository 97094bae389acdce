"""Which device and precision a run trains with."""

from collections.abc import Callable

from mcm.hardware import device_name, has_usable_gpu, resolve_device, resolve_precision, unusable_gpu_reason
from sweeps.execution.cluster import Cluster
from sweeps.execution.ray.connection import is_connected
from sweeps.planning.planner import Hardware
from sweeps.studies.request import Request


def find_hardware(request: Request, say: Callable[[str], None]) -> Hardware:
    cluster = Cluster([])
    if request.executor == "ray" and is_connected():
        cluster = Cluster.now()
    gpus_are_elsewhere = cluster.total("GPU") > 0 and not has_usable_gpu()
    # A Ray that the caller started on this one machine has this machine's hardware.
    if request.address or len(cluster.nodes) > 1 or gpus_are_elsewhere:
        return _of_cluster(request.device, cluster)
    return _of_this_machine(request.device, cluster, say)


def _of_cluster(device: str, cluster: Cluster) -> Hardware:
    if device == "auto":
        device = "cuda" if cluster.total("GPU") else "cpu"
    precision = "bf16" if device == "cuda" else "fp32"  # Remote processors may lack bf16.
    names = {"cpu": "a cluster's CPU", "cuda": " or ".join(cluster.gpu_kinds()) or "a cluster's GPU"}
    return Hardware(device, precision, names)


def _of_this_machine(asked: str, cluster: Cluster, say: Callable[[str], None]) -> Hardware:
    ray_has_no_gpu = bool(cluster.nodes) and not cluster.total("GPU")
    device = "cpu" if asked == "auto" and ray_has_no_gpu else resolve_device(asked)
    if asked == "auto" and device == "cpu" and (reason := unusable_gpu_reason()):
        say(f"Training on the CPU. {reason}")
    names = {kind: device_name(kind) for kind in ("cpu", device)}
    return Hardware(device, resolve_precision("auto", device), names)
