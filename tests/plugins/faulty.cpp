// A whole model and a dataset that load well, and then misbehave in the way that they are told to.
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <plugbench/dataset.hpp>
#include <plugbench/model.hpp>

namespace {

void commit(const std::string& fault) {
  if (fault == "segfault") {
    std::raise(SIGSEGV);
  } else if (fault == "abort") {
    std::fputs("the tensor is \x1b[2J upside down\n", stderr);
    std::abort();
  } else if (fault == "throw") {
    throw std::runtime_error("the tensor is upside down");
  } else if (fault == "exit") {
    std::exit(0);
  } else if (fault == "print") {
    std::puts(R"({"status": "chatter"})");
  } else if (fault == "slow") {
    usleep(50'000);
  }
  while (fault == "hang") {
    pause();
  }
}

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "unset";
}

class FaultyModel {
 public:
  explicit FaultyModel(const PbModelRequest& request)
      : options_(request.options), fault_(options_.text("fault")), batch_(request.batch_size) {}
  FaultyModel(const FaultyModel&) = delete;
  FaultyModel& operator=(const FaultyModel&) = delete;
  ~FaultyModel() {
    if (fault_ == "abort_on_close") {
      std::abort();
    }
  }

  [[nodiscard]] pb::ModelInfo info() const { return {1, 1}; }

  // Adds "PROCESS_ID BATCH" to the diary, and keeps the fault back for its first `spare` lines.
  void prepare() {
    if (options_.has("diary")) {
      std::ifstream before(options_.text("diary"));
      if (std::count(std::istreambuf_iterator<char>(before), {}, '\n') <
          options_.integer("spare")) {
        fault_ = "none";
      }
      std::ofstream(options_.text("diary"), std::ios::app) << getpid() << ' ' << batch_ << '\n';
    }
  }

  void step(const PbStep& step) const {
    commit(fault_);
    if (step.loss != nullptr) {
      *step.loss = 1 / static_cast<double>(step.index + 1);
    }
  }
  void read(int32_t /*what*/, int64_t /*index*/, float* /*values*/) const {}
  void write(int64_t /*index*/, const float* /*values*/) const {}

  void report(const pb::Report& report) const {
    report.property("threads", variable("OMP_NUM_THREADS"));
    report.property("wait_policy", variable("OMP_WAIT_POLICY"));
    report.property("spins", variable("GOMP_SPINCOUNT"));
  }

  void verify(const PbStep& /*step*/, const pb::Report& report) const {
    if (fault_ == "wrong") {
      throw pb::Error("layer 'fc1' is upside down", PB_WRONG);
    }
    report.metric("checked_kernels", 1);
  }

 private:
  pb::Options options_;
  std::string fault_;
  int64_t batch_;
};

class FaultyData {
 public:
  explicit FaultyData(const pb::DatasetRequest& request) : fault_(request.options.text("fault")) {}

  [[nodiscard]] pb::DatasetInfo info() const { return {64, {{"input", pb::float32, {1}}}}; }
  void fill(const pb::Context& /*context*/, const pb::Fill& fill) const {
    commit(fault_);
    std::fill_n(fill.field(0).data<float>(), fill.rows(), 1.0F);
  }

 private:
  std::string fault_;
};

pb::Option fault_option() {
  return pb::choice("fault", "what goes wrong",
                    {"none", "segfault", "abort", "throw", "exit", "print", "slow", "hang",
                     "abort_on_close", "wrong"})
      .defaults_to("none");
}

}  // namespace

PB_PLUGIN("faulty", "2.5",
          pb::model<FaultyModel>("faulty", "misbehaves on request")
              .option(fault_option())
              .option(pb::path("diary", "a file that gains a line in each repeat"))
              .option(pb::integer("spare", "repeats before the fault").defaults_to("0"))
              .defaults("{batch_size: 4, dataset: faulty_data, optimizer: sgd}"),
          pb::dataset<FaultyData>("faulty_data", "misbehaves on request")
              .option(fault_option())
              .defaults("{pipeline: {mode: direct}}"))
