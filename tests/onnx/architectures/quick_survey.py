"""Exports a few architectures with both exporters, and holds plugbench to PyTorch's outputs."""

import sys
import tempfile
from pathlib import Path

import survey
import torch
import transformers_examples

# The class, whether by the dynamo exporter, the opset, and whether the axes are named.
EXPORTS = [
    ("BertForSequenceClassification", False, 14, True),
    ("LlamaForCausalLM", False, 17, True),
    ("T5ForConditionalGeneration", False, 13, False),
    ("ConvNextForImageClassification", False, 11, True),
    ("SegformerForSemanticSegmentation", False, 20, False),
    ("DistilBertForMaskedLM", True, 23, False),
    ("ViTForImageClassification", True, 20, False),
]


def main() -> int:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    failures = 0
    for class_name, dynamo, opset, dynamic in EXPORTS:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            example = transformers_examples.build(class_name, eager=opset < 14)
            example.randomize()
            example.export(folder / "model.onnx", dynamo, opset, dynamic)
            outcome = survey.run(Path(sys.argv[1]), "agree", folder, folder)
        print(class_name, outcome)
        failures += outcome.status != "verified"
    print(f"{len(EXPORTS) - failures} passed, {failures} failed")
    return failures


if __name__ == "__main__":
    sys.exit(main())
