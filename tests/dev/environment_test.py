"""Making the environment, with a stand-in for the package manager."""

import os
import signal
import time

from checkout import PACKAGE_MANAGER, CheckoutTest, write_program


class Environment(CheckoutTest):
    def setUp(self):
        super().setUp()
        write_program(self.bin / "conda", PACKAGE_MANAGER)

    def start_and_hold(self):
        (self.home / "hold").touch()
        process = self.start("exec", "hello")
        deadline = time.monotonic() + 60
        while not list(self.home.glob(".cache/plugbench/environments/*/bin")):
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.01)
        return process

    def test_the_listed_packages_come_from_conda_forge_alone(self):
        (self.checkout / "environment.yml").write_bytes(
            b"channels:\r\n  - other\r\ndependencies:\r\n  # Build\r\n  - a>=1  # why\r\n\r\n"
            b"  - b=3.*=omp_*\r\nvariables:\r\n  - no\r\n"
        )
        output, errors = self.dev("exec", "hello", "you")
        self.assertEqual(output, "hello you\n")
        self.assertIn("solving", errors)
        ending = " --override-channels --channel conda-forge a>=1 b=3.*=omp_*"
        self.assertTrue(self.manager_calls()[0].endswith(ending), self.manager_calls())

    def test_checkouts_share_an_environment_until_their_lists_differ(self):
        other = self.copy_checkout("other")
        self.dev("exec", "hello")
        self.assertEqual(self.dev("exec", "hello", checkout=other)[1], "")
        self.assertEqual(len(self.manager_calls()), 1)
        with (other / "environment.yml").open("a") as file:
            file.write("  - another\n")
        self.dev("exec", "hello", checkout=other)
        self.dev("exec", "hello")
        self.assertEqual(len(self.manager_calls()), 2)

    def test_a_mamba_that_is_not_a_package_manager_is_passed_over(self):
        for text, chosen in (("#!/usr/bin/env bash\n", "conda"), (PACKAGE_MANAGER, "mamba")):
            self.environment["XDG_CACHE_HOME"] = str(self.home / chosen)
            write_program(self.bin / "mamba", text)
            self.dev("exec", "hello")
            self.assertEqual(self.manager_calls()[-1].split()[0], chosen)

    def test_a_failed_installation_is_never_used(self):
        (self.home / "fail").touch()
        self.assertIn("try again", self.dev("exec", "hello", status=1)[1])
        (self.home / "fail").unlink()
        self.dev("exec", "hello")
        self.assertEqual(len(self.manager_calls()), 2)

    def test_a_killed_installation_starts_anew(self):
        process = self.start_and_hold()
        os.killpg(process.pid, signal.SIGKILL)
        self.finish(process, -signal.SIGKILL)
        (self.home / "hold").unlink()
        self.dev("exec", "hello")
        self.assertEqual(len(self.manager_calls()), 2)

    def test_a_second_dev_waits_for_the_first_to_install(self):
        first = self.start_and_hold()
        second = self.start("exec", "hello")
        said = second.stderr.readline()
        (self.home / "hold").unlink()
        self.finish(first)
        self.finish(second)
        self.assertIn("waiting", said)
        self.assertEqual(len(self.manager_calls()), 1)

    def test_exec_keeps_the_folder_and_the_path_and_the_status(self):
        output, _ = self.dev("exec", "bash", "-c", 'echo "$PWD|${PATH#*:}"; exit 7', status=7)
        self.assertEqual(output, f"{self.home}|{self.bin}\n")

    def test_bad_usage_is_refused_before_anything_is_installed(self):
        for arguments in ((), ("biuld",), ("exec",), ("build", "now")):
            self.assertIn("usage:", self.dev(*arguments, status=2)[1])
        self.assertEqual(self.manager_calls(), [])
