"""The SDK, fetched from a git repository by a project that has only a C compiler."""

import shutil

from project import SOURCE, ProjectTest

LISTS = """cmake_minimum_required(VERSION 3.22)
project(spirals LANGUAGES C)
include(FetchContent)
FetchContent_Declare(plugbench GIT_REPOSITORY "file://{repository}" GIT_TAG main {where})
FetchContent_MakeAvailable(plugbench)
plugbench_add_plugin(spirals spirals.c)
target_link_libraries(spirals PRIVATE m)
"""


class FetchContent(ProjectTest):
    def test_the_sdk_is_fetched_from_git_and_brings_nothing_else(self):
        self.need("git")
        # With the rest of the tree left out, any use of it would fail.
        repository = self.home / "repository"
        shutil.copytree(SOURCE / "sdk", repository / "sdk", ignore=shutil.ignore_patterns("build"))
        shutil.copy(SOURCE / "CMakeLists.txt", repository)
        git = ["git", "-C", repository, "-c", "user.name=a", "-c", "user.email=a@example.org"]
        for words in ("init -b main", "add .", "commit -m all"):
            self.call(*git, *words.split())

        for where in ("", "SOURCE_SUBDIR sdk"):
            project = self.home / "spirals"
            shutil.rmtree(project, ignore_errors=True)
            project.mkdir()
            shutil.copy(SOURCE / "sdk/examples/spirals/spirals.c", project)
            (project / "CMakeLists.txt").write_text(
                LISTS.format(repository=repository, where=where)
            )
            self.assertNotIn("CXX", self.configure("spirals"))
            plugin = self.build("spirals")
            flags = (project / "build/CMakeFiles/spirals.dir/flags.make").read_text()
            self.assertIn("-O3", flags)
            self.plugbench("describe", "spirals", "--plugin-dir", plugin.parent)
            self.call("cmake", "--install", project / "build", "--prefix", "prefix")
            self.assertFalse((self.home / "prefix").exists())
