#include "core/base/text/terminal.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <format>
#include <limits>

#include "core/base/text/strings.hpp"
#include "core/base/text/units.hpp"
#include "core/host/results/summary.hpp"
#include "core/tools/views/block_sums.hpp"
#include "core/tools/views/results_table.hpp"
#include "core/tools/views/views.hpp"

namespace plugbench {
namespace {

// Three verified cases of two repeats each. `edit` gets each repeat and the index of its case.
Results sweep(const auto& edit) {
  Results results{.file = "run/results.json", .name = "study"};
  for (int index = 0; index < 3; ++index) {
    CaseResult& one = results.cases.emplace_back();
    one.config.batch_size = 128 << index;
    one.config.id = std::format("fcn5 batch_size={}", one.config.batch_size);
    one.config.model.type = "fcn5";
    one.status = Status::ok;
    one.plan = Plan{.parameters = 14'205'962, .kernels = {{"fc1", "forward", "", 1e10}}};
    for (const double seconds : {0.1772, 0.1775}) {
      edit(one.repeats.emplace_back(
               Repeat{.steps = 1,
                      .samples = 512,
                      .seconds = seconds,
                      .load_seconds = {{"read", 0.001}},
                      .peak_memory_bytes = {412'000'000},
                      .metrics = {{"loss", 2.3}, {"input_wait_fraction", 0.001}},
                      .step_seconds = {seconds},
                      .verified = true}),
           index);
    }
    summarize(one, {.allowed_cpus = {0}});
  }
  return results;
}

Results plain_sweep() {
  return sweep([](Repeat&, int) {});
}

int64_t lines_with(const std::string& text, const std::string& part) {
  return std::ranges::count_if(split(text, "\n"), [&](const std::string& line) {
    return line.find(part) != std::string::npos;
  });
}

void check_fits(const std::string& text) {
  for (const std::string& line : split(text, "\n")) {
    CHECK_MESSAGE(display_width(line) <= 80, line);
  }
}

TEST_CASE("the usual run is one table within 80 columns") {
  const std::string text = results_table(plain_sweep());
  CAPTURE(text);
  check_fits(text);
  CHECK(lines_with(text, "fcn5 batch_size=256") == 1);
  CHECK(lines_with(text, "samples/s  95% CI      step  GFLOP/s     memory   loss") == 1);
  CHECK(lines_with(text, "All 3 cases ran and were verified.") == 1);
}

TEST_CASE("inference has its latencies with their intervals") {
  Results results = plain_sweep();
  CHECK(lines_with(results_table(results), "latency") == 0);
  for (CaseResult& one : results.cases) {
    one.config.phase = PB_PHASE_INFER;
    summarize(one, {.allowed_cpus = {0}});
  }
  const std::string text = results_table(results);
  CAPTURE(text);
  check_fits(text);
  CHECK(lines_with(text, "p50 latency  95% CI  p99 latency  95% CI") == 1);
  CHECK(lines_with(text, "±1.1%     177.5 ms   ±1.5%") == 3);
  CHECK(lines_with(text, "every case: the p99 latency is little more than the slowest") == 1);
}

TEST_CASE("columns that have no room go into a second table, and long notes are wrapped") {
  const std::string text = results_table(sweep([](Repeat& repeat, int index) {
    repeat.verified = index > 0;
    repeat.unchecked.assign(index > 0 ? 0 : 1, joined(std::vector<std::string>(40, "word"), " "));
    repeat.evaluations = {{.metrics = {{"accuracy", 0.9}}}};
  }));
  CAPTURE(text);
  check_fits(text);
  CHECK(lines_with(text, "fcn5 batch_size=256 ") == 2);
  CHECK(lines_with(text, "status  verified") == 1);
  CHECK(lines_with(text, "memory   loss  accuracy") == 1);
}

TEST_CASE("a dry run gives the shared settings once and no JSON") {
  Results results = plain_sweep();
  results.cases[2].settings["seed"] = "7";
  const std::string text = plan_table(results);
  CAPTURE(text);
  check_fits(text);
  CHECK(lines_with(text, " 14,205,962 ") == 3);
  CHECK(lines_with(text, "phase=train") == 1);
  CHECK(lines_with(text, "fcn5 batch_size=512: seed=7") == 1);
  CHECK(text.find_first_of("{\"") == std::string::npos);
}

TEST_CASE("every view prints once a note that many cases have, with the range of its numbers") {
  const Results results = sweep([](Repeat& repeat, int index) {
    repeat.notes = {"the same for all", std::format("layer 'fc{}' is idle", index)};
    repeat.disturbance = {.steal_fraction = 0.05 * (index + 1), .seconds = 1};
  });
  for (const std::string& text :
       {results_table(results), html_report({&results, 1}), markdown_report({&results, 1})}) {
    CAPTURE(text);
    CHECK(lines_with(text, "the same for all") == 1);
    CHECK(lines_with(text, "hypervisor") == 1);
    CHECK(lines_with(text, "took up to 5%–15% of") == 1);
    CHECK(lines_with(text, "is idle") == 3);
  }
}

TEST_CASE("every view shows the input wait once a case waits for 1% of its time") {
  const Results waiting = sweep(
      [](Repeat& repeat, int index) { repeat.metrics["input_wait_fraction"] = 0.125 * index; });
  for (const auto& [results, shown] : {std::pair{waiting, true}, {plain_sweep(), false}}) {
    for (const std::string& text :
         {results_table(results), html_report({&results, 1}), markdown_report({&results, 1})}) {
      CHECK((lines_with(text, "input wait") > 0) == shown);
      CHECK((lines_with(text, "12.5%") > 0) == shown);
    }
  }
}

TEST_CASE("numbers read as people write them") {
  CHECK(count_text(14'205'962) == "14,205,962");
  CHECK(count_text(-100) == "-100");
  CHECK(number_text(2890.14) == "2,890");
  CHECK(number_text(53.718) == "53.72");
  CHECK(number_text(0.85) == "0.8500");
  CHECK(number_text(999.99) == "1,000");
  CHECK(number_text(2.5e-7) == "2.500e-07");
  CHECK(number_text(std::numeric_limits<double>::quiet_NaN()) == "nan");
  CHECK(duration_text(0.1772) == "177.2 ms");
  CHECK(duration_text(3e-6) == "3.000 us");
  CHECK(clock_text(65) == "1:05");
  CHECK(clock_text(7241) == "2:00:41");
  CHECK(bytes_text(3 << 19) == "1.5 MiB");
  CHECK(bytes_text(UINT64_MAX) == "16.0 EiB");
}

TEST_CASE("a table lines up wide characters and drops empty columns") {
  CHECK(table_text({{"case"}, {"unused"}, {"rate", Align::right}},
                   {{"模型", "", "±5"}, {"a\tb", "", "12345"}}) ==
        "case     rate\n"
        "------  -----\n"
        "模型       ±5\n"
        "a\\x09b  12345\n");
  CHECK(clipped("模型模型", 7) == "模型...");
  CHECK(paragraph("  x: ", "one\ntwo\x1b\n") == "  x: one\n      two\\x1b\n");
}

TEST_CASE("every view gives the rates of generation with their intervals") {
  Results results = sweep([](Repeat& repeat, int) {
    const double factor = repeat.seconds < 0.1773 ? 0.999 : 1.001;
    repeat.metrics = {{first_token_key, 0.25 * factor},
                      {prefill_rate_key, 2048 * factor},
                      {decode_rate_key, 81 * factor}};
  });
  for (CaseResult& one : results.cases) {
    one.config.phase = PB_PHASE_GENERATE;
    one.plan = Plan{.sample_tokens = 512, .new_tokens = 128};
    summarize(one, {.allowed_cpus = {0}});
  }
  const std::string table = results_table(results);
  check_fits(table);
  CHECK_MESSAGE(lines_with(table, "2,048   ±1.3%         81.00   ±1.3%     250.0 ms   ±1.3%") == 3,
                table);
  CHECK(table.find("decode tok/s") < table.find("samples/s"));
  CHECK(lines_with(markdown_report({&results, 1}), "81.00 ±1.3%") == 3);
  const std::string page = html_report({&results, 1});
  CHECK(lines_with(page, R"(<td data-name="prefill tokens/s">2,048 ±1.3%</td>)") == 3);
  CHECK(lines_with(page, "fcn5 generation</h2><p><b>81.00</b> decode tokens/s ±1.3%") == 1);
  const std::string csv = csv_report({&results, 1});
  CHECK(lines_with(csv, "_second,metrics.decode_tokens_per_second.ci95_low,metrics.decode_") == 1);
  CHECK_MESSAGE(lines_with(csv, ",79.9707") == 3, csv);
}

TEST_CASE("kernels are summed over blocks only where they do the same work in the same way") {
  std::vector<LayerResult> layers;
  for (const std::string block : {"h.0", "h.1", "h.10"}) {
    layers.push_back({block + ".mlp.0", "decode", "gemv", 8, 8, 4, 0.5});
    layers.push_back({block + ".mlp.2", "decode", block == "h.1" ? "other" : "gemv", 8, 8, 4, 1});
    layers.push_back({block + ".mlp.2", "prefill", "gemv", block == "h.0" ? 9.0 : 8.0});
  }
  layers.insert(layers.end(), {{"features.0"}, {"features.2"}, {"fc1"}, {"fc1"}});
  const std::vector<LayerResult> sums = sum_over_blocks(layers);
  std::vector<std::string> names;
  std::ranges::transform(sums, std::back_inserter(names), &LayerResult::name);
  CHECK(joined(names) ==
        "h.*.mlp.0 (3 blocks), h.*.mlp.2 (2 blocks), h.0.mlp.2, h.1.mlp.2, h.*.mlp.2 (2 blocks), "
        "features.0, features.2, fc1, fc1");
  CHECK(sums[0].seconds == 1.5);
  CHECK(sums[0].flops == 24);
  CHECK(sums[0].executed_flops == 24);
  CHECK(sums[0].bytes == 12);
  CHECK_FALSE(sums[4].seconds);
}

}  // namespace
}  // namespace plugbench
