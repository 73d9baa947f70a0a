"""A PyTorch peer under --paced: one process that builds and times each mode when it is told to.

Peers can then start and compile side by side, which takes minutes, and be timed one at a time.
"""

import json
import subprocess
import threading
import time
from pathlib import Path


class Failure(Exception):
    pass


class PacedPeer:
    def __init__(self, command: list[str], modes: list[str], log: Path, deadline: float) -> None:
        self.log = log
        self.deadline = deadline
        with log.open("a") as file:
            self.process = subprocess.Popen(
                [*command, "--paced", "--modes", ",".join(modes)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=file,
                text=True,
            )
        self.timer = threading.Timer(deadline - time.monotonic(), self.process.kill)
        self.timer.daemon = True
        self.timer.start()

    def wait(self) -> float | None:
        """Until it waits again, or ends. Gives the samples a second, if it timed a mode."""
        assert self.process.stdout
        rate = None
        for line in self.process.stdout:
            if line == "waiting\n":
                return rate
            if line.startswith('{"peer"'):
                rate = float(json.loads(line)["samples_per_second"])
        if self.process.wait():
            late = time.monotonic() >= self.deadline
            code = f"exit code {self.process.returncode}; see {self.log.name}"
            raise Failure("out of time" if late else code)
        return rate

    def advance(self) -> float | None:
        """Builds the next mode, or times the one that it has built."""
        if self.process.poll() is None:
            print(file=self.process.stdin, flush=True)
        return self.wait()

    def close(self) -> None:
        self.timer.cancel()
        with self.process:
            self.process.kill()
