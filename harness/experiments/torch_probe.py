"""Prints, as one line of JSON after a marker, what this environment's PyTorch sees."""

from __future__ import annotations

import importlib
import importlib.util
import json
from typing import Any


def look() -> dict[str, Any]:
    if importlib.util.find_spec("torch") is None:
        return {"installed": False}
    try:
        torch = importlib.import_module("torch")
    except Exception as error:  # noqa: BLE001 - whatever stops the import is the finding
        return {"installed": True, "error": str(error)}
    seen = {"installed": True, "version": str(torch.__version__), "cuda": torch.version.cuda or ""}
    if not seen["cuda"]:
        return seen
    try:
        # device_count() alone may only read the mask, so make CUDA start.
        torch.cuda.init()
        devices = [torch.cuda.get_device_properties(i) for i in range(torch.cuda.device_count())]
        # Before 2.5 a device has no uuid.
        seen["uuids"] = [str(getattr(device, "uuid", "")) for device in devices]
    except Exception as error:  # noqa: BLE001 - so is whatever stops CUDA
        seen["error"] = str(error)
    return seen


print("\ngpuvet-torch: " + json.dumps(look()))
