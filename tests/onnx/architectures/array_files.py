"""NumPy arrays in and out of the safetensors files that plugbench reads and writes."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np

TYPES = {"F32": "float32", "I64": "int64"}


def save_safetensors(path: Path, arrays: dict[str, Any]) -> None:
    names = {numpy_name: name for name, numpy_name in TYPES.items()}
    header, end = {}, 0
    for name, array in arrays.items():
        span = [end, end := end + array.nbytes]
        header[name] = {
            "dtype": names[str(array.dtype)],
            "shape": array.shape,
            "data_offsets": span,
        }
    text = json.dumps(header).encode()
    parts = [len(text).to_bytes(8, "little"), text, *(array.tobytes() for array in arrays.values())]
    path.write_bytes(b"".join(parts))


def load_safetensors(path: Path) -> dict[str, Any]:
    content = path.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    header, data = json.loads(content[8:start]), content[start:]
    header.pop("__metadata__", None)
    return {
        name: np.frombuffer(data[slice(*entry["data_offsets"])], TYPES[entry["dtype"]]).reshape(
            entry["shape"]
        )
        for name, entry in header.items()
    }


def relative_error(found: Any, wanted: Any) -> float:
    """As a share of the norm. An output with no elements is not saved, and `found` is then None."""
    if wanted.size == 0:
        return 0 if found is None else math.inf
    if found is None or found.shape != wanted.shape:
        return math.inf
    exact = wanted.astype(np.float64)
    error = float(np.linalg.norm(found - exact) / (np.linalg.norm(exact) or 1))
    return error if math.isfinite(error) else math.inf
