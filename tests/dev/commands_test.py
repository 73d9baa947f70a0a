"""build, run, test and lint on a tiny project, with the real tools in place of an environment."""

import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from checkout import SOURCE, CheckoutTest, write_program

TOOLS = "gcc g++ clang-22 cmake ctest ninja ccache clang-format clang-tidy clang-scan-deps patchelf"
PROJECT = {
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.25)
        project(tiny C)
        set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
        set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
        enable_testing()
        foreach(folder core plugins tests/cli tests/other tests/base)
          add_subdirectory(${folder})
        endforeach()""",
    "core/CMakeLists.txt": "add_executable(plugbench main.c)",
    "core/count.h": "int count_all(void);\n",
    "core/main.c": """#include <stdio.h>
#include <unistd.h>

#include "count.h"

int main(int count, char** words) {
  char folder[4096];
  printf("%s|%s\\n", getcwd(folder, sizeof folder), words[count - 1]);
  return 0;
}
""",
    "core/cli/CMakeLists.txt": "",
    "plugins/CMakeLists.txt": "",
    "tests/base/CMakeLists.txt": "add_test(NAME passes COMMAND true)",
    "tests/cli/CMakeLists.txt": """
        add_test(NAME skips COMMAND echo NOT HERE)
        set_tests_properties(skips PROPERTIES SKIP_REGULAR_EXPRESSION "NOT HERE")""",
    "tests/other/CMakeLists.txt": "add_test(NAME runs_once COMMAND true)",
}


class Commands(CheckoutTest):
    def setUp(self):
        super().setUp()
        for tool in TOOLS.split():
            self.offer(tool)
        (self.bin / "python").symlink_to(sys.executable)
        links = " ".join(f'"$HOME/bin/{tool}"' for tool in TOOLS.split())
        write_program(
            self.bin / "micromamba", f'#!/bin/sh\nmkdir -p "$4/bin"\ncp -P {links} "$4/bin"\n'
        )
        self.environment["PATH"] += os.pathsep + os.environ["PATH"]
        self.write_project(self.checkout)

    def write_project(self, checkout):
        for name, text in PROJECT.items():
            (checkout / name).parent.mkdir(parents=True, exist_ok=True)
            (checkout / name).write_text(text)
        for config in (".clang-format", ".clang-tidy"):
            shutil.copy(SOURCE / config, checkout)

    def test_run_prints_only_the_output_of_the_program_and_keeps_the_folder(self):
        self.assertEqual(self.dev("run")[0], f"{self.checkout}|configs/quickstart.yaml\n")
        output, errors = self.dev("run", "list", "a b")
        self.assertEqual(output, f"{self.home}|a b\n")
        self.assertNotIn("Configuring", errors)
        (self.checkout / "core/main.c").write_text("broken")
        self.assertEqual(self.dev("run", status=1)[0], "")

    def test_a_build_folder_follows_the_environment_and_ci(self):
        cache = self.checkout / "build/CMakeCache.txt"
        self.dev("build")
        self.assertIn("PLUGBENCH_WERROR:UNINITIALIZED=OFF", cache.read_text())
        self.environment["CI"] = "true"
        self.assertNotIn("starting anew", self.dev("build")[1])
        self.assertIn("PLUGBENCH_WERROR:UNINITIALIZED=ON", cache.read_text())
        self.environment["XDG_CACHE_HOME"] = str(self.home / "elsewhere")
        self.assertIn("starting anew", self.dev("build")[1])
        self.assertNotIn(str(self.home / ".cache"), cache.read_text())

    def make_installable(self):
        (self.checkout / "core/main.c").write_text(
            '#include <stdio.h>\nint main(void) { puts("plugbench 1.2"); }\n'
        )
        with (self.checkout / "CMakeLists.txt").open("a") as file:
            file.write("""
                install(PROGRAMS $<TARGET_FILE:plugbench> DESTINATION bin)
                install(FILES core/count.h DESTINATION share/plugbench)
                install(DIRECTORY DESTINATION lib/plugbench)""")

    def test_install_keeps_the_users_files_and_refuses_a_bad_prefix(self):
        self.make_installable()
        self.dev("install", status=2)
        self.assertIn("is the checkout", self.dev("install", "checkout", status=1)[1])
        self.assertIn("not a folder", self.dev("install", "checkout/dev/x", status=1)[1])
        plugins = self.home / "a prefix/lib/plugbench"
        self.dev("install", "a prefix")
        (plugins / "mine.so").touch()
        (plugins / "libraries/stale.so").touch()
        self.dev("install", "a prefix")
        self.assertEqual([file.name for file in plugins.rglob("*.so")], ["mine.so"])
        self.assertEqual(list(self.checkout.glob("build/stage*")), [])
        shutil.rmtree(self.checkout)
        program = self.home / "a prefix/bin/plugbench"
        self.assertEqual(subprocess.check_output(program, text=True), "plugbench 1.2\n")

    def test_package_prints_only_the_path_of_an_archive_of_one_folder(self):
        self.make_installable()
        (line,) = self.dev("package")[0].splitlines()
        folder = Path(line).name.removesuffix(".tar.gz")
        self.assertTrue(folder.startswith("plugbench-1.2-linux"))
        with tarfile.open(line) as archive:
            self.assertEqual({name.split("/")[0] for name in archive.getnames()}, {folder})
            self.assertEqual(archive.getmember(f"{folder}/bin/plugbench").mode, 0o755)

    def test_the_last_line_counts_both_builds_and_any_failure_fails(self):
        self.assertEqual(self.dev("test")[0].splitlines()[-1], "3 passed, 0 failed, 2 skipped")
        self.dev("test", "-R", "nothing", status=1)
        (self.checkout / "tests/base/CMakeLists.txt").write_text("""
            if(PLUGBENCH_SANITIZE)
              add_test(NAME fails COMMAND false)
              add_test(NAME absent COMMAND no-such-program)
            endif()""")
        last_line = self.dev("test", status=1)[0].splitlines()[-1]
        self.assertEqual(last_line, "1 passed, 2 failed, 2 skipped")

    def test_lint_skips_only_what_has_passed_unchanged(self):
        def lint(name="checkout/core/main.c", **options):
            return self.dev("lint", name, **options)[0]

        self.assertIn("1 linted", lint())
        other = self.copy_checkout("other")
        self.write_project(other)
        self.assertIn("0 linted, 1 unchanged", lint("other/core/main.c", checkout=other))

        header = self.checkout / "core/count.h"
        header.write_text("int CountAll(void);  // NOLINT\n")
        self.assertIn("1 linted", lint())
        header.write_text("int CountAll(void);  // a comment\n")
        for name in ("checkout/core/main.c", "checkout/core/count.h"):
            self.assertIn("CountAll", lint(name, status=1))
        header.write_text(PROJECT["core/count.h"])
        self.assertIn("0 linted", lint())

        config = self.checkout / ".clang-tidy"
        config.write_text(config.read_text().replace("lower_case", "CamelCase"))
        self.assertIn("count_all", lint(status=1))
        shutil.copy(SOURCE / ".clang-tidy", config)
        with (self.checkout / "core/CMakeLists.txt").open("a") as file:
            file.write("\nadd_compile_definitions(count_all=1)")
        self.assertIn("1 linted", lint(status=1))

    def test_lint_fails_on_bad_format_and_on_a_file_that_is_not_there(self):
        (self.checkout / "core/count.h").write_text("int   count_all(void);\n")
        errors = self.dev("lint", "checkout/core/count.h", status=1)[1]
        self.assertIn("lint failed: clang-format\n", errors)
        self.assertIn("not a file", self.dev("lint", "checkout/dev", "absent.c", status=1)[1])
