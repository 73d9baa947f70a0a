// The reference and verification share each op's meaning, so PyTorch says whether that is right.
#include <doctest/doctest.h>
#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <iostream>
#include <sstream>

#include "core/base/system/files/io.hpp"
#include "core/base/system/process/child.hpp"
#include "tests/backends/graph_calls.hpp"
#include "tests/backends/op_table.hpp"
#include "tests/backends/random_graph.hpp"
#include "tests/support/temporary_folder.hpp"

using namespace testing;

namespace {

std::string json_object(const Tensors& tensors) {
  std::string text;
  for (const auto& [name, values] : tensors) {
    text += (text.empty() ? "\"" : ", \"") + name + "\": ";
    text += to_json(std::vector<double>(values.begin(), values.end()));
  }
  return "{" + text + "}";
}

// One line for torch_graph.py: a network, its data, and what the reference makes of them.
std::string json_case(const std::string& name, const Network& network) {
  Backend reference("reference");
  std::vector<GraphCall> calls;
  Session session(reference, recorded(network, calls), {.flags = 0});
  std::ostringstream line;
  line << R"({"name": ")" << name << R"(", "calls": [)";
  for (const GraphCall& call : calls) {
    line << (&call == calls.data() ? "" : ", ") << to_json(call);
  }
  line << R"(], "batch": )" << network.batch << R"(, "fields": [)";
  for (const pb::Field& field : network.fields) {
    line << (&field == network.fields.data() ? "[\"" : ", [\"") << field.name << "\", \""
         << pb::to_string(field.type) << "\", " << pb::to_string(field.shape) << ", "
         << to_json(std::vector{field.scale}) << "]";
  }
  line << R"(], "shapes": {)";
  const std::vector<pb::TensorInfo> weights = session.info().weights;
  for (const pb::TensorInfo& weight : weights) {
    line << (&weight == weights.data() ? "\"" : ", \"") << weight.name
         << "\": " << pb::to_string(weight.shape);
  }
  line << R"(}, "data": )" << json_object(session.fields());
  line << R"(, "weights": )" << json_object(session.weights());
  line << R"(, "loss": )" << to_json(std::vector{session.train()});
  line << R"(, "gradients": )" << json_object(session.gradients());
  line << R"(, "weights_after": )" << json_object(session.weights());
  line << R"(, "outputs": )" << json_object(session.infer()) << "}\n";
  return line.str();
}

}  // namespace

TEST_CASE("the reference gives PyTorch's values and gradients on the table and on random graphs") {
  const char* python = std::getenv("PLUGBENCH_TORCH_PYTHON");
  if (python == nullptr || *python == '\0') {
    std::cout << "SKIPPED: PLUGBENCH_TORCH_PYTHON names no Python with PyTorch\n";
    return;
  }
  // The first is a gelu that passes for the other form, which shows that the comparison can fail.
  std::string cases =
      json_case("planted", around({9}, [](pb::Graph& g, pb::Node x) { return g.gelu(x); }));
  cases.replace(cases.find("\"gelu\""), 6, "\"gelu_tanh\"");
  for (const OpCase& each : op_table()) {
    cases += json_case(each.name, each.network);
  }
  for (const uint64_t seed : random_graph_seeds()) {
    cases += json_case("random graph " + std::to_string(seed), random_graph(seed));
  }
  TemporaryFolder folder;
  const std::string verdicts = folder.path() / "verdicts";
  const plugbench::Descriptor out = plugbench::open_file(verdicts, O_WRONLY | O_CREAT);
  const plugbench::Captured replay = plugbench::run_and_capture(
      plugbench::Launch{python,
                        {"-B", PLUGBENCH_SOURCE_DIR "/tests/backends/torch_graph.py",
                         folder.write("cases", cases).string()},
                        {},
                        {{STDOUT_FILENO, out.get()}}},
      plugbench::Signals(), 500);
  REQUIRE_MESSAGE((replay.exit && replay.exit->clean()), replay.output);

  std::ifstream lines(verdicts);
  std::string line;
  std::getline(lines, line);
  CHECK(line == doctest::Contains("planted: the loss is off by"));
  size_t count = 0;
  for (; std::getline(lines, line); ++count) {
    CHECK_MESSAGE(line.ends_with(": agrees"), line);
  }
  CHECK(count == op_table().size() + random_graph_seeds().size());
}
