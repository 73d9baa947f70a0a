"""`health` over Open MPI and a real Slurm. Verdicts on speed are left to drill.py."""

import json
import os
import shutil
import subprocess
import unittest

from cluster import Cluster

SOAK = "{model: {type: fcn, hidden: [8]}, dataset: {type: synthetic, shape: [8]}}"
TRAINING = """
model: {type: fcn, hidden: [64]}
dataset: {type: synthetic, shape: [16], classes: 3}
device: cpu
threads: 1
measure: {repeats: 1, warmup_steps: 0, steps: 5, timeout_seconds: 120}
cases: [{replicas: 1, batch_size: 16}, {replicas: 2, batch_size: 8}]
"""


def checks_of(findings, name):
    return {check["node"]: check for check in findings["checks"] if check["name"] == name}


class Fleet(unittest.TestCase):
    def skip(self, reason):
        print(f"SKIPPED: {reason}")
        self.skipTest(reason)

    def cluster(self, count):
        try:
            cluster = self.enterContext(Cluster(count))
        except (OSError, subprocess.CalledProcessError) as error:
            self.skip(f"network namespaces cannot be made here: {error}")
        (cluster.folder / "soak.yaml").write_text(SOAK)
        self.brief = ["--seconds", "1", "--device", "cpu", "--soak", "soak.yaml"]
        return cluster

    def test_a_dead_node_and_one_that_hangs_are_rows_and_the_others_finish(self):
        cluster = self.cluster(4)
        cluster.plant("node2", "echo 'No route to host' >&2; exit 255")
        cluster.plant("node3", "while kill -0 $PPID; do sleep 0.2; done; exit")
        done, found = cluster.health(*self.brief, "--hostfile", "hosts", "--timeout", "15")
        self.assertEqual(done.returncode, 3, done.stdout + done.stderr)
        names = [node["name"] for node in found["nodes"]]
        self.assertEqual(names[:2], ["192.0.2.2", "192.0.2.3"])
        reasons = {node: check["reason"] for node, check in checks_of(found, "reachable").items()}
        self.assertEqual(list(reasons), names[:2])
        self.assertIn("gave no sign of life for 15", reasons["192.0.2.3"])
        self.assertIn("node 192.0.2.2", found["summary"])
        self.assertEqual({node["host"] for node in found["nodes"][2:]}, {"node1", "node4"})
        for name in ("soak", "link"):
            self.assertEqual(set(checks_of(found, name)), set(names[2:]))
            self.assertTrue(all(check["value"] > 0 for check in checks_of(found, name).values()))

    def test_four_nodes_exchange_in_three_rounds_and_a_throttled_link_is_found(self):
        cluster = self.cluster(4)
        cluster.limit_link("node3", "8mbit")
        done, found = cluster.health(*self.brief, "--hostfile", "hosts")
        self.assertEqual([link["round"] for link in found["links"]], [0, 0, 1, 1, 2, 2], done)
        links = checks_of(found, "link")
        self.assertLess(links["192.0.2.3"]["value"], links["192.0.2.3"]["limit"])
        self.assertNotEqual(links["192.0.2.3"]["verdict"], "healthy")
        self.assertEqual(checks_of(found, "allreduce")[""]["variant"], "among 4 nodes")

    def test_slurm_runs_health_and_two_replicas_through_srun(self):
        if not shutil.which("slurmd"):
            self.skip("Slurm is not installed")
        cluster = self.cluster(2)
        cluster.start_slurm()
        allocation = ["salloc", "-N", "2"]
        for within, launcher in ((allocation, "srun --mpi=pmix"), ((), "srun --mpi=pmix -N 2")):
            done, found = cluster.health(*self.brief, "--launcher", launcher, within=within)
            self.assertIn(done.returncode, (0, 1, 4), done.stdout + done.stderr)
            for name in ("matmul", "soak", "link"):
                values = {node: check["value"] for node, check in checks_of(found, name).items()}
                self.assertEqual(set(values), {"node1", "node2"}, done.stdout)
                self.assertGreater(min(values.values()), 0)

        (cluster.folder / "two.yaml").write_text(TRAINING)
        command = [os.environ["PLUGBENCH"], "run", "two.yaml", "--out", "trained"]
        done = cluster.run(*allocation, *command, "--launcher", "srun --mpi=pmix")
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        one, two = json.loads((cluster.folder / "trained/results.json").read_text())["cases"]
        self.assertEqual([each["host"] for each in two["replicas"]], ["node1", "node2"])
        for wanted, loss in zip(
            *(case["repeats"][0]["losses"] for case in (one, two)), strict=True
        ):
            self.assertAlmostEqual(loss / wanted, 1, delta=1e-4)
