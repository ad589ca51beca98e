"""The frameworks' device objects, as tensorspan's names."""

from typing import Any


def name_of(device: Any) -> str | None:
    """None if it is no device. One that tensorspan does not carry keeps its own name."""
    package = type(device).__module__.partition(".")[0]
    kind = type(device).__name__
    if package == "paddle" and kind.endswith("Place"):
        name = str(device).removeprefix("Place(").removesuffix(")")
        return "pinned" if name == "gpu_pinned" else name
    if (package, kind) in (("torch", "device"), ("warp", "Device")):
        return "cpu" if str(device).startswith("cpu") else str(device)
    if (package, kind) == ("cupy", "Device"):
        return f"cuda:{device.id}"
    if package in ("jax", "jaxlib") and hasattr(device, "platform"):
        is_gpu = device.platform in ("gpu", "cuda")
        return f"cuda:{device.local_hardware_id}" if is_gpu else str(device.platform)
    return None
