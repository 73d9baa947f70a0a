"""Fetching micromamba, from a server on the loopback address."""

import functools
import hashlib
import http.server
import threading

from checkout import PACKAGE_MANAGER, CheckoutTest, write_program


class Fetch(CheckoutTest):
    def setUp(self):
        super().setUp()
        site = self.home / "site"
        self.asset = site / "2.9.0-0/micromamba-linux-64"
        write_program(self.asset, PACKAGE_MANAGER)
        handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site)
        server = self.enterContext(http.server.HTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        self.addCleanup(server.shutdown)
        self.environment |= {
            "PLUGBENCH_MICROMAMBA_URL": f"http://127.0.0.1:{server.server_port}",
            "PLUGBENCH_MICROMAMBA_SHA256": hashlib.sha256(PACKAGE_MANAGER.encode()).hexdigest(),
        }

    def check_refused(self, cause):
        self.assertIn(cause, self.dev("exec", "hello", status=1)[1])
        self.assertEqual(self.manager_calls(), [])
        self.assertEqual(list(self.home.glob(".cache/plugbench/micromamba-*/*")), [])

    def test_a_download_with_the_right_checksum_is_used_and_kept(self):
        self.offer("curl")
        self.assertEqual(self.dev("exec", "hello", "you")[0], "hello you\n")
        self.asset.unlink()
        with (self.checkout / "environment.yml").open("a") as file:
            file.write("  - another\n")
        self.dev("exec", "hello")
        self.assertEqual(len(self.manager_calls()), 2)

    def test_wget_serves_where_there_is_no_curl(self):
        self.offer("wget")
        self.assertEqual(self.dev("exec", "hello", "you")[0], "hello you\n")

    def test_a_download_with_the_wrong_checksum_is_neither_run_nor_kept(self):
        self.offer("curl")
        self.asset.write_text(PACKAGE_MANAGER + "# changed\n")
        self.check_refused("wrong checksum")

    def test_a_mirror_is_held_to_the_pinned_checksum(self):
        self.offer("curl")
        del self.environment["PLUGBENCH_MICROMAMBA_SHA256"]
        self.check_refused("wrong checksum")

    def test_a_failed_download_says_what_to_do(self):
        self.check_refused("neither curl nor wget")
        self.offer("curl")
        self.asset.unlink()
        self.check_refused("install micromamba")
