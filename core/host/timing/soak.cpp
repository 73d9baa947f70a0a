#include "core/host/timing/soak.hpp"

#include <format>
#include <set>

#include "core/base/text/units.hpp"

namespace plugbench {

Soak::Soak(const CaseSetup& setup) : setup_(setup) {
  if (model_.is_network()) {
    require_slots(setup.device.name(), {{"count_checksums", backend_.count_checksums},
                                        {"name_checksum", backend_.name_checksum},
                                        {"fetch_checksums", backend_.fetch_checksums},
                                        {"find_unsteady_kernel", backend_.find_unsteady_kernel}});
    for (int64_t i = 0; i < backend_.count_checksums(model_.handle()); ++i) {
      names_.emplace_back(backend_.name_checksum(model_.handle(), i));
    }
  } else {
    if (model_.table().read != nullptr) {
      for (const auto& tensor : setup.trains() ? model_.info().weights : model_.info().outputs) {
        names_.push_back((setup.trains() ? "the weight '" : "the output '") + tensor.name + "'");
      }
    }
    if (setup.trains()) {
      names_.emplace_back("the gradients");
    }
  }
  if (names_.empty() && !setup.trains()) {
    throw pb::Unsupported(model_.name() + ": it shows no output for a soak to check");
  }
  ring_ = setup.device.allocate(setup.device.shared_memory(),
                                StepTimer::ring_length * names_.size() * sizeof(uint64_t));
}

uint64_t* Soak::sums_of(int64_t step) const {
  return static_cast<uint64_t*>(ring_.get()) + step % StepTimer::ring_length * names_.size();
}

void Soak::fetch(const PbStep& step) {
  step_ = step;
  uint64_t* sums = sums_of(fetched_++);
  if (model_.is_network()) {
    model_.call(backend_.fetch_checksums, sums);
    return;
  }
  const bool trains = setup_.trains();
  std::fill_n(sums, names_.size(), 0);
  for (size_t i = 0; i + (trains ? 1 : 0) < names_.size(); ++i) {
    if (!trains || (model_.info().weights[i].flags & PB_TENSOR_STATISTIC) == 0) {
      const std::vector<float> values = model_.read(trains ? PB_READ_WEIGHT : PB_READ_OUTPUT, i);
      sums[i] = checksum_of(values.data(), values.size() * sizeof(float));
    }
  }
  if (setup_.gradient_checksum) {
    sums[names_.size() - 1] = setup_.gradient_checksum->sum.exchange(0);
  }
}

std::string Soak::first_difference(const uint64_t* sums) const {
  const auto found = std::mismatch(first_sums_.begin(), first_sums_.end(), sums).first;
  return found != first_sums_.end() ? names_[found - first_sums_.begin()] : "";
}

void Soak::check(const FinishedStep& step, const char* kind, int64_t number) {
  const uint64_t* sums = sums_of(checked_);
  // On a GPU, a layer may add its parts to the loss in any order, which moves its last bits.
  const double loss = step.loss.value_or(0);
  const auto loss_bits =
      std::bit_cast<uint64_t>(setup_.device.asynchronous() ? static_cast<float>(loss) : loss);
  seconds_ += step.seconds;
  if (checked_++ == 0) {
    first_sums_.assign(sums, sums + names_.size());
    first_loss_bits_ = loss_bits;
  }
  std::string results = first_difference(sums);
  if (loss_bits != first_loss_bits_) {
    results += results.empty() ? "the loss" : " and the loss";
  }
  if (!results.empty()) {
    const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
    fail(std::format("{} {}, after {} (at {:%FT%TZ}),", kind, number, duration_text(seconds_), now),
         results);
  }
}

bool Soak::keeps_changing() {
  constexpr size_t steps = 4;
  PbStep step = step_;
  step.first_token = nullptr;
  std::set<std::vector<uint64_t>> seen;
  for (size_t i = 0; i < steps; ++i) {
    model_.step(step);
    setup_.device.synchronize();
    fetch(step);
    std::vector<uint64_t> sums(sums_of(fetched_ - 1), sums_of(fetched_ - 1) + names_.size());
    sums.push_back(step.loss != nullptr ? std::bit_cast<uint64_t>(*step.loss) : 0);
    seen.insert(sums);
  }
  return seen.size() == steps;
}

void Soak::fail(const std::string& step, const std::string& results) {
  // A fault in the hardware would hardly strike at once, and then in every other step.
  constexpr int64_t early_steps = 3;
  std::string text = std::format("{}: {} gave other bits than the first step, in {}", model_.name(),
                                 step, results);
  bool never_repeats = false;
  // A replay would wait for the other replicas.
  if (setup_.replicas.size() == 1 && model_.is_network()) {
    ReportCollector found;
    model_.call(backend_.find_unsteady_kernel, &step_, found.sink());
    const auto replays = static_cast<int64_t>(found.metrics["replays"]);
    const auto unsteady = static_cast<int64_t>(found.metrics["unsteady_replays"]);
    text += unsteady == 0
                ? std::format("; {} replays then agreed with each other", count_text(replays))
                : std::format("; so did {} of {} replays, first in {}", count_text(unsteady),
                              count_text(replays), found.properties["kernel"]);
    never_repeats = found.metrics["in_plugin"] > 0 && 2 * unsteady >= replays;
  } else if (setup_.replicas.size() == 1) {
    never_repeats = keeps_changing();
  }
  if (never_repeats && checked_ <= early_steps) {
    throw pb::Unsupported(text + ". That plugin does not repeat its bits, so it cannot be soaked");
  }
  throw pb::Error(text, PB_WRONG);
}

void Soak::finish(Repeat& repeat) {
  repeat.metrics["soaked_steps"] = static_cast<double>(checked_);
  if (model_.is_network() && repeat.metrics.contains("checked_kernels")) {
    model_.call(backend_.fetch_checksums, sums_of(0));
    setup_.device.synchronize();
    if (const std::string results = first_difference(sums_of(0)); !results.empty()) {
      throw pb::Error(model_.name() +
                          ": the verified step gave other bits than all the timed ones, in " +
                          results,
                      PB_WRONG);
    }
  }
  if (!model_.is_network() && setup_.trains() &&
      !(setup_.gradient_checksum && setup_.gradient_checksum->is_used)) {
    repeat.notes.push_back("the soak did not check the backward pass: " + model_.name() +
                           " keeps its gradients out of the host's reach");
  }
}

}  // namespace plugbench
