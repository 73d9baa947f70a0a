"""A copy of ./dev in a temporary folder, with a home and a PATH of its own."""

import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
SYSTEM_TOOLS = (
    "bash cat chmod dirname env flock mkdir mv readlink realpath rm sed sha256sum sleep touch uname"
)

# Logs its arguments, chatters, and leaves an environment whose one tool is `hello`.
PACKAGE_MANAGER = """#!/usr/bin/env bash
[[ $2 != --help ]] || { echo --override-channels; exit; }
echo "${0##*/} $*" >>"$HOME/calls"
echo "solving"
[[ ! -e $4 ]] || exit 9
mkdir -p "$4/bin"
while [[ -e $HOME/hold ]]; do sleep 0.05; done
printf '#!/usr/bin/env bash\\necho "hello $*"\\n' >"$4/bin/hello"
chmod +x "$4/bin/hello"
[[ ! -e $HOME/fail ]]
"""


def write_program(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    file.chmod(0o755)


class CheckoutTest(unittest.TestCase):
    def setUp(self):
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="dev test ")))
        self.bin = self.home / "bin"
        self.bin.mkdir()
        for tool in SYSTEM_TOOLS.split():
            self.offer(tool)
        self.environment = {"HOME": str(self.home), "PATH": str(self.bin)}
        self.environment["CUDA_HOME"] = str(self.home / "cuda")
        self.checkout = self.copy_checkout("checkout")

    def offer(self, tool):
        if not shutil.which(tool):
            print(f"SKIPPED: {tool} is not installed")
            self.skipTest(tool)
        (self.bin / tool).symlink_to(shutil.which(tool))

    def copy_checkout(self, name):
        folder = self.home / name
        shutil.copytree(SOURCE / ".dev", folder / ".dev")
        for file in ("dev", "environment.yml"):
            shutil.copy(SOURCE / file, folder)
        return folder

    def start(self, *arguments, checkout=None):
        return subprocess.Popen(
            [(checkout or self.checkout) / "dev", *arguments],
            cwd=self.home,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            process_group=0,
        )

    def finish(self, process, status=0):
        try:
            output, errors = process.communicate(timeout=120)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, 9)
            raise
        self.assertEqual(process.returncode, status, output + errors)
        return output, errors

    def dev(self, *arguments, status=0, checkout=None):
        return self.finish(self.start(*arguments, checkout=checkout), status)

    def manager_calls(self):
        log = self.home / "calls"
        return log.read_text().splitlines() if log.exists() else []
