import os
import shutil

import tensor_file
from example import ExampleTest, is_bundled

ONE_STEP = ("batch_size=2", "measure.steps=1", "measure.warmup_steps=0")
SMALL = {"dataset": {"type": "synthetic", "shape": [3, 70, 65], "classes": 10}, "batch_size": 8}


class ResNet18(ExampleTest):
    def test_resnet18_builds_with_the_counts_and_names_of_torchvision(self):
        self.build_and_check("resnet18")
        self.assertLess(len((self.examples / "resnet18/resnet18.cpp").read_text().splitlines()), 80)
        (case,) = self.run_own_experiment("resnet18", *ONE_STEP, "weights.save=end.safetensors")
        self.assertTrue(case["verified"])
        self.assertEqual(case["parameters"], 11_689_512)
        self.assertEqual(case["forward_macs"], 1_814_073_344)
        saved = tensor_file.load(case["artifacts"]["weights"])
        self.assertEqual(len(saved), 102)  # torchvision's 122, less its 20 counts of batches
        for name, shape in {
            "conv1.weight": [64, 3, 7, 7],
            "layer1.1.bn2.running_var": [64],
            "layer3.0.downsample.0.weight": [256, 128, 1, 1],
            "layer4.0.downsample.1.bias": [512],
            "fc.weight": [1000, 512],
        }.items():
            self.assertEqual(saved[name][0], shape)

    def compare_engines(self, **keys):
        sweep = {"model": ["resnet18", "torch_resnet18"]}
        ours, theirs = self.train(3, **SMALL | keys, sweep=sweep, verify=False)
        for count in ("parameters", "forward_macs"):
            self.assertEqual(ours[count], theirs[count])
        losses = ours["repeats"][0]["losses"]
        self.assertGreater(losses[0] - losses[2], 0.05, keys)
        self.assert_close(theirs["repeats"][0]["losses"], losses, 1e-3, str(keys))

    def test_the_model_on_libtorch_builds_and_trains_as_the_network_does(self):
        self.require("Torch_ROOT" in os.environ, "Torch_ROOT does not name a libtorch")
        self.build("resnet18")
        self.build_and_check("libtorch")
        self.run_own_experiment("libtorch", *ONE_STEP)
        (start,) = self.train(1, model="resnet18", weights={"save": "start.safetensors"}, **SMALL)
        shutil.copy(start["artifacts"]["weights"], self.folder)

        sgd = {"type": "sgd", "learning_rate": 3e-4, "momentum": 0.9, "weight_decay": 0.1}
        self.compare_engines(optimizer=sgd | {"nesterov": True}, layout="nchw")
        self.compare_engines(optimizer={"type": "adam", "learning_rate": 1e-5})
        self.compare_engines(optimizer=sgd | {"clip_norm": 10})
        if is_bundled("mpi"):
            self.compare_engines(optimizer=sgd | {"clip_norm": 10}, replicas=2, batch_size=4)

        self.build("lamb")
        unmatched = [{"optimizer": "lamb"}, {"precision": "bf16"}]
        cases = self.train(1, exit_code=3, model="torch_resnet18", cases=unmatched, **SMALL)
        self.assertEqual([case["status"] for case in cases], ["unsupported"] * 2)
        self.assertIn("no counterpart of the optimizer 'lamb'", cases[0]["error"])
