"""Each build of the plugin of version 1 gives the numbers that it gave then."""

from program import PROGRAM, ProgramTest, stored

BUILDS = PROGRAM.parent.parent / "tests/compatibility"


class Plugins(ProgramTest):
    def check(self, variant, mark=b"plugbench_plugin"):
        self.assertTrue(mark in (BUILDS / variant / "frozen.so").read_bytes())
        cases = self.run_file("plugin.yaml", "--plugin-dir", BUILDS / variant)["cases"]
        self.assert_keeps(stored("plugin_numbers.json"), {case["id"]: case for case in cases})
        self.assert_saved(cases[0], "every_op.safetensors")

    def test_a_plugin_built_from_the_frozen_headers_by_gcc_keeps_its_numbers(self):
        self.check("gcc")

    def test_a_plugin_built_from_the_frozen_headers_by_clang_keeps_its_numbers(self):
        if not (BUILDS / "clang").exists():
            print("SKIPPED: this build found no Clang")
            return
        self.check("clang", b"clang version")

    def test_a_plugin_with_the_old_string_abi_keeps_its_numbers(self):
        self.check("old_strings", b"_ZNSs")  # the old std::string, as a linker names it

    def test_the_sources_of_version_1_keep_their_numbers_with_todays_headers(self):
        self.check("today")

    def test_a_plugin_whose_structs_have_grown_keeps_its_numbers(self):
        self.check("later")
