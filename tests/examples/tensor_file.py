"""Safetensors files, as maps from a name to its shape and its flat values."""

import json
from array import array

CODES = {"F32": "f", "I64": "q"}


def save(path, tensors):
    header, body = {}, b""
    for name, (shape, values) in tensors.items():
        kind = "I64" if isinstance(values[0], int) else "F32"
        data = array(CODES[kind], values).tobytes()
        offsets = [len(body), len(body) + len(data)]
        header[name] = {"dtype": kind, "shape": shape, "data_offsets": offsets}
        body += data
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(len(text).to_bytes(8, "little") + text + body)


def load(path):
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    tensors = {}
    for name, entry in json.loads(data[8:start]).items():
        if name != "__metadata__":
            begin, end = (start + offset for offset in entry["data_offsets"])
            tensors[name] = (entry["shape"], array(CODES[entry["dtype"]], data[begin:end]))
    return tensors
