"""Follows each page as a reader would: in a new folder, its code blocks in order.

A block that names a file is saved under that name. An experiment is planned, C++ is compiled, and
commands are run with short repeats. Of a block that opens with `# needs ...`, only the options and
keys are checked. The checkout's own scripts, `./dev` and those in tests/, have tests of their own.
"""

import re
import shlex
import subprocess
import tempfile
import unittest
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from pages import Block, Page, all_pages
from reference import PROGRAM, ROOT, commands, environment_in, listing

# None of these reaches the network, `plugbench fetch` aside.
RUNNABLE = {"plugbench", "cmake", "cd", "install"}
RUNS_AN_EXPERIMENT = {"run", "ab", "profile", "diagnose", "find-batch"}
SHORT = "--set measure.repeats=1 --set measure.steps=2 --set measure.warmup_steps=0 --set threads=1"

# Such short repeats can give any verdict, so a regression (1) or an inconclusive case (4) passes.
PRELUDE = f"""
set -e
plugbench() {{
  case $1 in
    run) command plugbench "$@" {SHORT} ;;
    ab) command plugbench "$@" {SHORT} --max-seconds 0 || [[ $? == [14] ]] ;;
    find-batch) command plugbench "$@" {SHORT} --max-batch 2 ;;
    compare | trend) command plugbench "$@" || [[ $? == [14] ]] ;;
    profile | diagnose) command plugbench "$@" --set measure.seconds=0.1 --set threads=1 ;;
    *) command plugbench "$@" ;;
  esac
}}
cmake() {{
  case $1 in
    --build) command cmake "$@" ;;
    *) command cmake "$@" -G Ninja -DPLUGBENCH_CUDA=OFF -DCMAKE_BUILD_TYPE=Debug ;;
  esac
}}
"""


class ExampleError(AssertionError):
    pass


def simple_commands(block: Block) -> Iterator[list[str]]:
    for line in block.text.replace("\\\n", " ").splitlines():
        for part in re.split(r"&&|\|\|", line):
            if (words := shlex.split(part, comments=True)) and words != ["true"]:
                yield words


def check_options(words: list[str]) -> None:
    """Holds the words after `plugbench` to the help of their command."""
    command = next((each for each in commands() if is_start(each.name.split(), words)), None)
    if command is None:
        if words != ["--version"]:
            raise ExampleError(f"no such command: plugbench {shlex.join(words)}")
        return
    known = {name.split(", ")[-1].split()[0] for name, _ in command.options}
    if unknown := {word for word in words if word.startswith("--")} - known:
        raise ExampleError(f"plugbench {command.name} has no {unknown}")


def is_start(start: list[str], words: list[str]) -> bool:
    return words[: len(start)] == start


class Reader:
    """Follows one page, and keeps its current folder from one block to the next."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.folder = home
        self.environment = environment_in(home) | {"OMP_WAIT_POLICY": "passive"}
        self.environment["PATH"] = f"{PROGRAM.parent}:{self.environment['PATH']}"

    def call(self, *words: str, statuses: tuple[int, ...] = (0,)) -> None:
        done = subprocess.run(
            words, cwd=self.folder, env=self.environment, capture_output=True, text=True
        )
        if done.returncode not in statuses:
            output = done.stdout + done.stderr
            raise ExampleError(f"exit code {done.returncode}: {' '.join(words)}\n{output}")

    def follow(self, page: Page) -> None:
        blocks = page.blocks()
        builds = any(block.language == "sh" and "cmake --build" in block.text for block in blocks)
        for block in blocks:
            if block.file_name:
                (self.folder / block.file_name).write_text(block.text, encoding="utf-8")
            # What the page saves and builds is tested by the commands that use it.
            if block.language == "sh":
                self.shell(block)
            elif block.language == "yml":
                self.workflow(block)
            elif block.language == "yaml" and not (builds and block.file_name):
                self.plan(self.saved(block, "example.yaml"), can_run=block.can_run)
            elif block.language == "cpp" and not (builds and block.file_name):
                source = self.saved(block, "example.cpp")
                self.call("c++", "-std=c++17", "-fsyntax-only", f"-I{ROOT}/sdk/include", source)
        for code in page.inline_code():
            if code.startswith("plugbench ") and code.split()[1].islower():
                check_options(code.split()[1:])

    def saved(self, block: Block, name: str) -> str:
        (self.home / name).write_text(block.text, encoding="utf-8")
        return str(self.home / name)

    def plan(self, file: str, *options: str, can_run: bool) -> None:
        """A bad key or value exits with 2, and a missing device or data file with 3."""
        statuses = (0,) if can_run else (0, 3)
        self.call("plugbench", "run", file, "--dry-run", *options, statuses=statuses)

    def check_keys(self, words: list[str]) -> None:
        options = []
        for option, value in pairwise(words):
            if option in ("--set", "--b", "--only"):
                options += ["--only" if option == "--only" else "--set", value]
            elif option == "--across":
                self.require_key(value)
        # A model's file, folder or hub name gives its experiment only once the model is there.
        if words[0] in RUNS_AN_EXPERIMENT and words[1].endswith(".onnx"):
            text = f"model: {{type: onnx, path: {words[1]}}}"
            self.plan(self.saved(Block("yaml", text), "any.yaml"), *options, can_run=False)
        elif words[0] in RUNS_AN_EXPERIMENT and ("/" not in words[1] or words[1].endswith(".yaml")):
            self.plan(words[1], *options, can_run=False)
        elif options:
            self.plan(self.saved(Block("yaml", "model: fcn"), "any.yaml"), *options, can_run=False)

    @staticmethod
    def require_key(name: str) -> None:
        if name not in (key["name"] for key in listing()["keys"]):
            raise ExampleError(f"no such key: {name}")

    def workflow(self, block: Block) -> None:
        """Of a workflow for a CI system, the options of its commands."""
        lines = re.findall(r"^ *(?:- )?(?:run: )?plugbench (.*)", block.text, re.MULTILINE)
        if not lines:
            raise ExampleError("the workflow never calls plugbench")
        for line in lines:
            check_options(shlex.split(line))

    def shell(self, block: Block) -> None:
        found = list(simple_commands(block))
        if all(words[0].startswith(("./dev", "tests/")) for words in found):
            return
        for program, *words in found:
            if block.can_run and (program not in RUNNABLE or words[0] == "fetch"):
                raise ExampleError(f"{program} {words[0]} needs a first line `# needs ...`")
            if program == "plugbench":
                check_options(words)
                if not block.can_run:
                    self.check_keys(words)
        if block.can_run:
            # `|| true` is advice for the reader's CI; here it would hide a failure.
            script = block.text.replace("|| true", "")
            script = re.sub(r"(.*)# exits with (\d+)", r"s=0; \1 || s=$?; test $s = \2", script)
            script = script.replace(" && ", "\n")  # or `set -e` would miss the first command
            self.call("bash", "-c", f'{PRELUDE}{script}printf %s "$PWD" > ~/.folder')
            self.folder = Path((self.home / ".folder").read_text())


def follow(page: Page) -> None:
    with tempfile.TemporaryDirectory() as home:
        Reader(Path(home)).follow(page)


class Examples(unittest.TestCase):
    def follow_all(self, pages: list[Page]) -> None:
        self.assertTrue(pages)
        has_mpi = any(each["name"] == "mpi" for each in listing()["components"])
        for page in pages:
            with self.subTest(page.name):
                if "replicas: [" in page.text and not has_mpi:
                    self.skipTest("this build lacks MPI")
                follow(page)

    def test_the_examples_of_the_guide_run(self) -> None:
        self.follow_all([page for page in all_pages() if page.path.parent.name == "guide"])

    def test_the_examples_of_plugins_build_and_run(self) -> None:
        self.follow_all([page for page in all_pages() if page.path.parent.name == "plugins"])

    def test_the_examples_of_all_other_pages_run(self) -> None:
        tested = ("guide", "plugins")
        self.follow_all([page for page in all_pages() if page.path.parent.name not in tested])

    def test_planted_faults_in_examples_are_found(self) -> None:
        stride = '#include <plugbench/graph.hpp>\nauto spec = pb::Spec("a").stride(2);'
        for language, text, message in [
            ("yaml", "{model: fcn, batch_szie: 2}", "batch_szie"),
            ("yaml", "# needs a GPU\n{model: fcn, device: cuda, precision: fp7}", "fp7"),
            ("sh", "plugbench describe fcn6 && plugbench list", "fcn6"),
            ("sh", "plugbench describe fcn6 || true", "fcn6"),
            ("sh", "plugbench list  # exits with 2", "exit code 1"),
            ("sh", "plugbench compare no such", "exit code 1"),
            ("sh", "no-such-program x", "needs a first line"),
            ("sh", "# needs a GPU\nplugbench run qualify --quik", "--quik"),
            ("sh", "# needs a GPU\nplugbench ab qualify --b fuson=false", "fuson"),
            ("sh", "# needs a GPU\nplugbench compare a --across devise", "devise"),
            ("yml", "- run: plugbench trend runs/* --htm a", "--htm"),
            ("cpp", stride, "cannot convert|no viable conversion"),
        ]:
            page = Page(ROOT / "docs/planted.md", f"```{language}\n{text}\n```\n")
            with self.subTest(text), self.assertRaisesRegex(ExampleError, message):
                follow(page)
