"""A bare name in place of an experiment file."""

from project import SOURCE, ProjectTest


class BundledConfigs(ProjectTest):
    def test_a_name_is_a_bundled_config_unless_a_file_has_it(self):
        words = ["run", "quickstart", "--dry-run", "--only", "batch_size=64"]
        (self.home / "quickstart").mkdir()
        self.assertIn("fcn5 batch_size=64", self.plugbench(*words))
        (self.home / "quickstart").rmdir()
        (self.home / "quickstart").write_text("{model: fcn8, batch_size: 64}")
        output = self.plugbench(*words)
        self.assertIn("fcn8", output)
        self.assertNotIn("bundled", output)

    def test_an_unknown_name_lists_the_bundled_configs(self):
        for command in ("run", "diagnose", "profile", "ab"):
            message = self.plugbench(command, "quikstart", status=2)
            self.assertIn("did you mean 'quickstart'?", message)
            for config in SOURCE.glob("configs/*.yaml"):
                self.assertIn(config.stem, message)
        self.assertIn("give 'vgg16'", self.plugbench("run", "configs/vgg16.yaml", status=2))
        self.assertIn("cannot read the file", self.plugbench("run", "mine.yaml", status=2))
