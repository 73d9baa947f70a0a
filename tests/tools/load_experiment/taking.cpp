// Two models that take files. Each reads a line about itself from the file, or from a folder's
// `takers` file, as in "first: {batch_size: 3}". In place of keys it may say fail, crash or hang.
// The first also reads the lines "defaults", "companion", "row" and "objection".
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <plugbench/files.hpp>
#include <plugbench/network.hpp>

namespace {

// As a careless plugin might.
void print_environment() {
  for (const char* name : {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "TAKERS_WORD"}) {
    if (const char* value = std::getenv(name)) {
      std::fprintf(stderr, "%s\n", value);
    }
  }
}

std::optional<std::string> answer_of(const std::string& model, const std::filesystem::path& path) {
  std::ifstream lines(std::filesystem::is_directory(path) ? path / "takers" : path);
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with(model + ": ")) {
      continue;
    }
    std::string keys = line.substr(model.size() + 2);
    if (keys == "fail") {
      throw pb::Error("its weights are missing");
    }
    if (keys == "crash") {
      print_environment();
      std::abort();
    }
    if (keys == "hang") {
      pause();
    }
    return keys;
  }
  return std::nullopt;
}

std::optional<std::string> open_first(const std::string& path) {
  return path == "me/tiny" ? "{}" : answer_of("first", path);
}

std::optional<std::string> open_second(const std::string& path) {
  return answer_of("second", path);
}

std::string defaults(const std::string& path) {
  std::ofstream("asked.txt", std::ios::app)
      << std::filesystem::path(path).filename().string() << ' ';
  return answer_of("defaults", path).value_or("{}");
}

pb::FileSummary summarize(const std::string& path) {
  return {{{"Facts", {{"name", answer_of("row", path).value_or("none")}, {"count", "12"}}}},
          answer_of("objection", path).value_or("")};
}

std::vector<std::string> companions(const std::string& path) {
  const std::optional<std::string> name = answer_of("companion", path);
  return name ? std::vector{*name} : std::vector<std::string>();
}

void describe(pb::Graph& g, const pb::Options& options) {
  answer_of("describe", options.text("source"));
  print_environment();
  g.note("the worker got " + options.text("source"));
  g.minimize(g.softmax_cross_entropy(g.dense(g.input("input"), 3), g.input("target")));
}

pb::Component taker(const char* name, PbInterface files) {
  return pb::network<describe>(name, "")
      .offers(files)
      .option(pb::path("source", "").required().or_name())
      .option(pb::integer("depth", "").defaults_to("1"))
      .usual_input({6}, 3);
}

}  // namespace

PB_PLUGIN("taking", "1.0",
          taker("first", pb::files<open_first, defaults, summarize, companions>("source")),
          taker("second", pb::files<open_second>("source")))
