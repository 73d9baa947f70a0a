"""Lists the operators in the files that export.py made, by the number of files that hold each."""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx


def nodes_in(graph: Any) -> Iterator[Any]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from nodes_in(attribute.g)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    files: dict[str, set[str]] = defaultdict(set)
    for path in parser.parse_args().folder.glob("*/inputs.npz"):
        model = onnx.load(path.with_name("model.onnx"), load_external_data=False)
        for graph in [model.graph, *model.functions]:
            for node in nodes_in(graph):
                files[f"{node.domain}.{node.op_type}".lstrip(".")].add(path.parent.name)
    for operator, names in sorted(files.items(), key=lambda entry: -len(entry[1])):
        print(f"{len(names):4} {operator:24}", *sorted(names)[:3])


if __name__ == "__main__":
    main()
