"""Machines as network namespaces on one bridge, which nothing outside them can reach."""

import json
import os
import shlex
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

HEAD = "192.0.2.100"  # these addresses are reserved for documentation
# In the place of ssh. Each machine has a script of its own, which gets the command.
AGENT = """#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
machine=$1
shift
exec sh "$(dirname "$0")/$machine.sh" "$*"
"""
SLURM = """
ClusterName=test
SlurmctldHost=head({head})
AuthType=auth/none
CredType=cred/none
SlurmUser=root
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MailProg=/bin/true
SlurmdParameters=config_overrides
StateSaveLocation={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmdSpoolDir={folder}/%n
TmpFS={folder}/%n
{nodes}
PartitionName=all Nodes=ALL Default=YES State=UP
"""


def ip(*words):
    subprocess.run(["ip", *words], check=True, capture_output=True)


class Cluster(ExitStack):
    """Raises OSError or CalledProcessError where namespaces cannot be made."""

    def __init__(self, count):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.addresses = {f"node{i}": f"192.0.2.{i}" for i in range(1, count + 1)}
        self.daemons = {}
        self.environment = os.environ | {
            "XDG_CACHE_HOME": str(self.folder),
            "PRTE_MCA_plm_ssh_agent": str(self.folder / "agent"),
            "PRTE_MCA_plm_ssh_no_tree_spawn": "1",
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_btl": "self,tcp",
            "SLURM_CONF": str(self.folder / "slurm.conf"),
        }
        try:
            self.connect()
        except BaseException:
            self.close()
            raise

    @staticmethod
    def namespace(name):
        return f"plugbench-{os.getpid()}-{name}"

    def connect(self):
        head = self.namespace("head")
        for name in ["head", *self.addresses]:
            ip("netns", "add", self.namespace(name))
            self.callback(ip, "netns", "delete", self.namespace(name))
            ip("-n", self.namespace(name), "link", "set", "lo", "up")
            (self.folder / name).mkdir()
        ip("-n", head, "link", "add", "switch", "up", "type", "bridge")
        ip("-n", head, "address", "add", f"{HEAD}/24", "dev", "switch")
        for name, address in self.addresses.items():
            node = self.namespace(name)
            ip("-n", head, "link", "add", name, "type", "veth", "peer", "wire", "netns", node)
            ip("-n", head, "link", "set", name, "master", "switch", "up")
            ip("-n", node, "address", "add", f"{address}/24", "dev", "wire")
            ip("-n", node, "link", "set", "wire", "up")
            self.plant(name, "")
        (self.folder / "agent").write_text(AGENT)
        (self.folder / "agent").chmod(0o755)
        (self.folder / "hosts").write_text("\n".join(self.addresses.values()))
        subprocess.run(self.on("head", ["true"]), check=True)

    def on(self, name, command):
        """With a host name and a temporary folder of its own. Only the head sees `out`."""
        hide = "" if name == "head" else f"mount -t tmpfs none {self.folder}/head && "
        script = f'hostname {name} && {hide}TMPDIR={self.folder / name} exec "$@"'
        enter = ["ip", "netns", "exec", self.namespace(name), "unshare", "--uts", "--mount"]
        return [*enter, "sh", "-c", script, "-", *command]

    def plant(self, name, fault):
        """`fault` is a line of shell that runs whenever the machine is reached."""
        command = shlex.join(self.on(name, ["sh", "-c"]))
        (self.folder / f"{self.addresses[name]}.sh").write_text(f'{fault}\nexec {command} "$1"\n')

    def limit_link(self, name, rate):
        for namespace, device in ((name, "wire"), ("head", name)):
            command = ["tc", "-n", self.namespace(namespace), "qdisc", "add", "dev", device, "root"]
            command += ["tbf", "rate", rate, "burst", "64kb", "latency", "100ms"]
            subprocess.run(command, check=True)

    def run(self, *command):
        words = self.on("head", [str(word) for word in command])
        return subprocess.run(
            words, cwd=self.folder, env=self.environment, capture_output=True, text=True
        )

    def health(self, *options, within=()):
        """The process, and what it wrote to health.json."""
        out = Path(tempfile.mkdtemp(dir=self.folder / "head"))
        done = self.run(*within, os.environ["PLUGBENCH"], "health", "--out", out, *options)
        assert (out / "health.json").exists(), done.stdout + done.stderr
        return done, json.loads((out / "health.json").read_text())

    def start_slurm(self):
        nodes = [f"NodeName={name} NodeAddr={at} CPUs=2" for name, at in self.addresses.items()]
        text = SLURM.format(head=HEAD, folder=self.folder, nodes="\n".join(nodes))
        (self.folder / "slurm.conf").write_text(text)
        # Nothing here uses control groups, but slurmd ends if it must guess their version.
        (self.folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        for name in ["head", *self.addresses]:
            program = shutil.which("slurmctld" if name == "head" else "slurmd")
            log = self.enter_context((self.folder / f"{name}.log").open("w"))
            command = self.on(name, [program, "-D"])
            daemon = subprocess.Popen(command, env=self.environment, stdout=log, stderr=log)
            self.daemons[name] = self.enter_context(daemon)
            self.callback(daemon.kill)
        for _ in range(300):
            if self.run("sinfo", "-hN", "-o%t").stdout.split() == ["idle"] * len(self.addresses):
                return
            time.sleep(0.2)
        logs = [file.read_text() for file in sorted(self.folder.glob("*.log"))]
        raise AssertionError("Slurm did not start:\n" + "\n".join(logs))
