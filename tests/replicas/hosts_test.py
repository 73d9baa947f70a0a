"""Two machines, as two network namespaces of this one that a veth pair joins."""

import json
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

ADDRESSES = ["192.0.2.1", "192.0.2.2"]  # reserved for documentation, and unreachable from outside
EXPERIMENT = """
model: {type: fcn, hidden: [512, 512]}
dataset: {type: synthetic, shape: [16], classes: 3}
device: cpu
threads: 1
measure: {repeats: 1, warmup_steps: 0, steps: 5, timeout_seconds: 60}
cases: [{replicas: 1, batch_size: 16}, {replicas: 2, batch_size: 8}]
"""
# In the place of ssh. It reaches the second namespace, whatever machine it is asked for.
AGENT = """#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
shift
exec ip netns exec %s unshare --uts sh -c "hostname second && TMPDIR=%s $*"
"""


def ip(*words):
    return subprocess.run(["ip", *words], check=True, capture_output=True, text=True).stdout


class Hosts(unittest.TestCase):
    def make_namespaces(self):
        names = [f"plugbench-{os.getpid()}-{side}" for side in "ab"]
        try:
            for name in names:
                ip("netns", "add", name)
                self.addCleanup(ip, "netns", "delete", name)
            peer = ["peer", "name", "wire", "netns", names[1]]
            ip("-n", names[0], "link", "add", "wire", "type", "veth", *peer)
            for name, address in zip(names, ADDRESSES, strict=True):
                ip("-n", name, "address", "add", f"{address}/24", "dev", "wire")
                ip("-n", name, "link", "set", "wire", "up")
                ip("-n", name, "link", "set", "lo", "up")
            ip("netns", "exec", names[1], "unshare", "--uts", "hostname", "second")
        except (OSError, subprocess.CalledProcessError) as error:
            print(f"SKIPPED: network namespaces cannot be made here: {error}")
            self.skipTest("no network namespaces")
        return names

    def test_two_replicas_on_two_machines_train_as_one(self):
        first, second = self.make_namespaces()
        folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, folder)
        (folder / "second").mkdir()
        (folder / "agent").write_text(AGENT % (second, folder / "second"))
        (folder / "agent").chmod(0o755)
        (folder / "hosts").write_text("".join(f"{address}\n" for address in ADDRESSES))
        (folder / "two.yaml").write_text(EXPERIMENT)
        environment = os.environ | {
            "XDG_CACHE_HOME": str(folder),
            "PRTE_MCA_plm_ssh_agent": str(folder / "agent"),
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_btl": "self,tcp",
        }
        command = ["ip", "netns", "exec", first, os.environ["PLUGBENCH"], "run", "two.yaml"]
        command += ["--hostfile", "hosts", "--out", "out"]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)

        one, two = json.loads((folder / "out/results.json").read_text())["cases"]
        self.assertEqual([each["host"] == "second" for each in two["replicas"]], [False, True])
        losses = (case["repeats"][0]["losses"] for case in (one, two))
        for wanted, found in zip(*losses, strict=True):
            self.assertAlmostEqual(found / wanted, 1, delta=1e-4)
        (wire,) = json.loads(ip("-n", second, "-json", "-stats", "link", "show", "wire"))
        self.assertGreater(wire["stats64"]["rx"]["bytes"], 5 * 4 * two["parameters"])
