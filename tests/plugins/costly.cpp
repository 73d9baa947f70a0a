// A model whose time, memory and score are as its options say.
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <plugbench/model.hpp>
#include <thread>
#include <vector>

namespace {

class CostlyModel {
 public:
  explicit CostlyModel(const PbModelRequest& request)
      : options_(request.options), rows_(request.batch_size) {}

  [[nodiscard]] pb::ModelInfo info() const {
    return {1, 1, static_cast<uint64_t>(rows_ * options_.integer("row_bytes"))};
  }
  void prepare() { unplanned_.assign(rows_ * options_.integer("unplanned_row_bytes"), 1); }
  void step(const PbStep& /*step*/) const {
    std::this_thread::sleep_for(std::chrono::microseconds(options_.integer("step_us") +
                                                          rows_ * options_.integer("row_us")));
  }
  void read(int32_t /*what*/, int64_t /*index*/, float* /*values*/) const {}
  void write(int64_t /*index*/, const float* /*values*/) const {}

  // The wobble is the same in every run, since a file counts the repeats. COSTLY_SCORE replaces the
  // score without making it different work.
  void report(const pb::Report& report) const {
    std::ofstream("repeats", std::ios::app) << '.';
    const auto repeat = static_cast<double>(std::filesystem::file_size("repeats"));
    const char* asked = std::getenv("COSTLY_SCORE");  // NOLINT(concurrency-mt-unsafe)
    const double score = asked != nullptr ? std::stod(asked) : 1;
    report.metric("score", score * (1 + options_.real("wobble") * std::sin(repeat * repeat)),
                  PB_HIGHER_IS_BETTER);
    report.metric("aimless", 1);
  }

 private:
  pb::Options options_;
  int64_t rows_;
  std::vector<char> unplanned_;
};

}  // namespace

PB_PLUGIN(
    "costly", "1.0",
    pb::model<CostlyModel>("costly", "sleeps for each row")
        .option(pb::integer("step_us", "for any batch").defaults_to("0"))
        .option(pb::integer("row_us", "for each row").defaults_to("0"))
        .option(pb::integer("row_bytes", "planned, and never taken").defaults_to("0"))
        .option(pb::integer("unplanned_row_bytes", "taken, and never planned").defaults_to("0"))
        .option(pb::real("wobble", "of the score, as a share").defaults_to("0"))
        .defaults(
            "{batch_size: 4, dataset: {type: synthetic, shape: [1], classes: 2}, phase: infer}"))
