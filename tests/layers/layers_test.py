"""The build's own check of the layers, on a copy of the sources with faults planted in it."""

import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


class Layers(unittest.TestCase):
    def setUp(self):
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory()))
        for name in ("core", "plugins"):
            shutil.copytree(ROOT / name, self.root / name)
        self.uses = Path(shutil.copy(os.environ["USES"], self.root))

    def complaints(self):
        script = self.root / "core/check_layers.cmake"
        command = [os.environ["CMAKE"], f"-DROOT={self.root}", f"-DUSES={self.uses}", "-P", script]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode != 0, bool(done.stderr))
        return " ".join(done.stderr.split())

    def test_an_include_that_is_not_linked_stops_the_build(self):
        self.assertEqual(self.complaints(), "")
        planted = {
            "core/base/text/planted.hpp": "core/host/experiment_schema/case.hpp",
            "core/base/system/planted.cpp": "plugins/datasets/unusable.hpp",
            "core/host/worker/planted.cpp": "core/tools/views/views.hpp",
            "core/host/experiment_schema/planted.hpp": "core/host/plugin/registry.hpp",
            "core/tools/check/planted.cpp": "core/cli/command.hpp",
            "plugins/optimizers/planted.cu": "core/host/experiment_schema/case.hpp",
        }
        for file, header in planted.items():
            (self.root / file).write_text(f'#include "{header}"\n')
        (self.root / "core/base/stats/planted.cpp").write_text('#include "../../cli/command.hpp"\n')
        planted["core/base/stats/planted.cpp"] = "core/cli/command.hpp"
        found = dict(re.findall(r"(\S+) must not include (\S+):", self.complaints()))
        self.assertEqual(found, planted)

    def test_a_link_to_a_higher_layer_or_in_a_cycle_stops_the_build(self):
        rules = self.uses.read_text()
        for part, used in [("base/stats", "tools/fetch"), ("base/text", "base/formats")]:
            self.uses.write_text(f"{rules}list(APPEND uses_{part} {used})\n")
            self.assertIn("arrows point one way", self.complaints())

    def test_only_commands_and_other_tools_name_a_tool(self):
        """So deleting a tool's folder, with whatever builds on it, leaves the rest whole."""
        naming = {
            str(file.parent.relative_to(ROOT))
            for file in (ROOT / "core/cli").rglob("*.?pp")
            if '"core/tools/' in file.read_text()
        }
        self.assertEqual(naming, {"core/cli/commands"})
