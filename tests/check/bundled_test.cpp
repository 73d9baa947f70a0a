#include <map>

#include "tests/check/checked.hpp"

namespace testing {
namespace {

TEST_CASE("every bundled plugin passes") {
  // The smallest inputs that the two large networks take.
  const std::map<std::string, Words> settings{{"vgg16", {"dataset.shape=[3, 32, 32]"}},
                                              {"c3d", {"dataset.shape=[3, 2, 8, 8]"}}};
  Program program;
  std::istringstream names(BUNDLED_PLUGINS);
  for (std::string name; names >> name;) {
    const Finished checked =
        check(program, bundled(name), settings.contains(name) ? settings.at(name) : Words());
    INFO(checked.out, checked.err);
    CHECK(checked.exit_code == 0);
    CHECK(contains(checked.out, "  ok       abi, symbols\n"));
    for (const std::string& line : lines_under(checked, "not run")) {
      const bool lacks_files = contains(line, "--set dataset.") || contains(line, "/.cache/");
      CHECK((lacks_files || line.starts_with("GPU kernels:") || line.starts_with("behaviour:")));
    }
  }
}

}  // namespace
}  // namespace testing
