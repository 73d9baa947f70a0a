#include "tests/backends/agreement.hpp"

#include <cmath>
#include <deque>
#include <plugbench/random.hpp>
#include <set>
#include <utility>

#include "tests/backends/op_table.hpp"
#include "tests/backends/tf32_bounds.hpp"

namespace testing {
namespace {

// Relative to a tensor's norm. The 16-bit oracle rounds where the back end stores a result, but the
// back end may round once more, as in a 16-bit weight gradient; so these are a few units in the
// last place.
double tolerance_of(int32_t precision) {
  switch (precision) {
    case PB_PRECISION_BF16: return 8 * 0x1p-8;
    case PB_PRECISION_FP16: return 8 * 0x1p-11;
    default: return 2e-5;
  }
}

constexpr double slope_tolerance = 1e-5;

double least_norm_of(const Tensors& tensors, Scale scale) {
  double squares = 0;
  for (const auto& [name, values] : tensors) {
    for (size_t i = 0; scale == Scale::shared && i < values.size(); ++i) {
      squares += double{values[i]} * values[i];
    }
  }
  return std::sqrt(squares) / 10;
}

float central_difference(Session& session, const std::string& name, std::vector<float> values,
                         size_t index, float nudge) {
  const float middle = values[index];
  const float above = middle + nudge;
  const float below = middle - nudge;
  double rise = 0;
  for (const auto& [value, sign] : {std::pair{above, 1}, {below, -1}, {middle, 0}}) {
    values[index] = value;
    session.write(name, values);
    rise += sign != 0 ? sign * session.train() : 0;
  }
  return static_cast<float>(rise / (double{above} - below));
}

// No oracle can round as TF32 does, since a library may round a factor, cut it off or leave it. Nor
// does one number bound the effect: a ReLU or a max pool near a tie changes a gradient outright. So
// the tolerance is derived for the very data at hand, from oracles whose factors are all moved as
// far as TF32 can move them. A tensor may be off by twice as much as the worst of these is.
class Comparison {
 public:
  Comparison(Backend& backend, const Network& network, const Setup& setup, Scale scale = Scale::own)
      : scale_(scale),
        is_narrow_(setup.precision == PB_PRECISION_BF16 || setup.precision == PB_PRECISION_FP16),
        tolerance_(tolerance_of(setup.precision)),
        oracle_backend_(
            is_narrow_ ? test_plugins() + "/rounding.so" : bundled_plugins() + "/reference.so",
            is_narrow_ ? "rounding" : "reference"),
        bounds_backend_(test_plugins() + "/rounding.so", "tf32_bounds"),
        actual(backend, network, setup),
        expected(oracle_backend_, network, oracle_setup(setup)) {
    for (int n = 0; setup.precision == PB_PRECISION_TF32 && n < tf32_bounds; ++n) {
      Setup moved = oracle_setup(setup);
      moved.choices.set("*", std::to_string(n));
      bounds_.emplace_back(bounds_backend_, network, moved);
    }
  }

  // Calls `read` once on each session.
  void check(const std::string& what, const std::function<Tensors(Session&)>& read) {
    const Tensors found = read(actual);
    const Tensors wanted = read(expected);
    const double least_norm = least_norm_of(wanted, scale_);
    std::map<std::string, double> spread;
    for (Session& bound : bounds_) {
      for (const auto& [name, values] : read(bound)) {
        spread[name] = std::max(spread[name], relative_error(values, wanted.at(name), least_norm));
      }
    }
    for (const auto& [name, values] : wanted) {
      const double error = relative_error(found.at(name), values, least_norm);
      if (error > tolerance_ + 2 * spread[name] || !std::isfinite(error)) {
        failures.append(what)
            .append(name)
            .append(" is off by ")
            .append(std::to_string(error) + "\n");
      }
    }
  }

  [[nodiscard]] bool is_narrow() const { return is_narrow_; }

  // On a new batch.
  void check_step(int64_t step) {
    check("", [step](Session& session) {
      session.randomize_fields(step);
      return Tensors{{"the loss", {static_cast<float>(session.train(step))}}};
    });
  }

  // They start as 0 and 1, with which inference could leave them out unseen.
  void move_running_statistics() {
    for (auto [name, values] : expected.weights()) {
      if (name.find("running_") == std::string::npos) {
        continue;
      }
      for (int64_t i = 0; i < std::ssize(values); ++i) {
        values[i] += pb::Random(0).fork(name).uniform(i) - 0.5F;
      }
      actual.write(name, values);
      expected.write(name, values);
      for (Session& bound : bounds_) {
        bound.write(name, values);
      }
    }
  }

 private:
  // In fp32 the oracle takes none of the engine's short cuts either. In 16 bits it must store what
  // the back end stores.
  [[nodiscard]] Setup oracle_setup(Setup setup) const {
    if (!is_narrow_) {
      setup.precision = PB_PRECISION_FP32;
      setup.flags = 0;
    }
    setup.layout = PB_LAYOUT_CHANNELS_FIRST;
    setup.choices = {};
    if (setup.optimizer) {
      setup.optimizer->file = bundled_plugins() + "/" + setup.optimizer->name + ".so";
    }
    return setup;
  }

  Scale scale_;
  bool is_narrow_;
  double tolerance_;
  Backend oracle_backend_;
  Backend bounds_backend_;
  std::deque<Session> bounds_;

 public:
  Session actual;
  Session expected;
  std::string failures;
};

std::string complaints_of(Session& session) {
  try {
    const Reported reported = session.verify();
    std::string notes;
    for (const std::string& note : reported.notes) {
      notes += note + "\n";
    }
    return reported.metrics.at("checked_kernels") > 0 ? notes : notes + "nothing was verified\n";
  } catch (const pb::Error& error) {
    if (error.status() != PB_WRONG) {
      throw;
    }
    return std::string(error.what()) + "\n";
  }
}

}  // namespace

std::string verify_step(Backend& backend, const Network& network, const Setup& setup) {
  Session session(backend, network, setup);
  if (setup.phase == PB_PHASE_TRAIN) {
    session.train();
  }
  return complaints_of(session);
}

std::string compare_step(Backend& backend, const Network& network, const Setup& setup,
                         Scale scale) {
  Comparison both(backend, network, setup, scale);
  if (setup.phase == PB_PHASE_INFER) {
    both.move_running_statistics();
    for (int64_t step = 0; step < 2; ++step) {
      both.check("the output ", [step](Session& session) {
        session.randomize_fields(step);
        return session.infer();
      });
    }
    return both.failures + complaints_of(both.actual);
  }
  // The second step finds the arena dirty, and is the one that a recording replays.
  for (int64_t step = 0; step < 2; ++step) {
    both.check_step(step);
  }
  if (!setup.optimizer) {
    both.check("the gradient of ", &Session::gradients);
  }
  both.check("", &Session::weights);
  both.check("the output ", [](Session& session) { return session.infer(); });
  return both.failures + complaints_of(both.actual);
}

std::string compare_training(Backend& backend, const Network& network, const Setup& setup,
                             bool weights_too) {
  Comparison both(backend, network, setup);
  Tensors start = both.expected.weights();
  const auto change = [&start](Session& session) {
    Tensors weights = session.weights();
    for (auto& [name, values] : weights) {
      std::ranges::transform(values, start.at(name), values.begin(), std::minus<>());
    }
    return weights;
  };
  for (int64_t step = 0; step < 3; ++step) {
    both.check_step(step);
    if (weights_too) {
      both.check("the change in ", change);
    }
    // In 16 bits, weights that differ by rounding alone give gradients a tenth apart, even in the
    // oracle. So it takes each step from the back end's weights.
    if (weights_too && both.is_narrow()) {
      start = both.actual.weights();
      for (const auto& [name, values] : start) {
        both.expected.write(name, values);
      }
    }
    both.check("the output ", [](Session& session) { return session.infer(); });
  }
  return both.failures + complaints_of(both.actual);
}

std::string compare_candidates(Backend& backend, const Network& network, Setup setup) {
  const auto kernels_by = [&](int candidate) {
    setup.choices.set("*", std::to_string(candidate));
    std::string names;
    for (const pb::KernelInfo& kernel : Session(backend, network, setup).info().kernels) {
      names += "  " + kernel.layer + ", " + kernel.pass + ": " + kernel.implementation + "\n";
    }
    return names;
  };
  constexpr int beyond_all = 1000;
  const std::string last = kernels_by(beyond_all);
  std::string failures;
  std::string names;
  for (int candidate = 0; names != last && candidate < beyond_all; ++candidate) {
    if (const std::string before = std::exchange(names, kernels_by(candidate)); before == names) {
      continue;
    }
    if (const std::string found = compare_step(backend, network, setup); !found.empty()) {
      failures.append("with\n").append(names).append(found);
    }
  }
  return failures;
}

std::string compare_variant(Backend& backend, const std::string& name, const Network& network,
                            Setup setup, int variant, Scale scale) {
  const bool planar = variant % 2 == 1;
  const bool fused = variant < 2;
  setup.layout = planar ? PB_LAYOUT_CHANNELS_FIRST : PB_LAYOUT_CHANNELS_LAST;
  setup.flags = fused ? setup.flags | PB_MODEL_FUSION : setup.flags & ~PB_MODEL_FUSION;
  std::string found;
  try {
    found = compare_step(backend, network, setup, scale);
  } catch (const pb::Error& error) {
    found = std::string(error.what()) + "\n";
  }
  const std::string heading = name + (planar ? ", nchw" : ", nhwc") + (fused ? ", fused" : "");
  return found.empty() ? "" : heading + ":\n" + found;
}

std::string compare_table(Backend& backend, const Setup& setup) {
  std::string failures;
  for (const OpCase& each : op_table()) {
    // With no spatial axes the two layouts are one.
    const int step = each.network.fields[0].shape.size() < 2 ? 2 : 1;
    for (int variant = 0; variant < variant_count; variant += step) {
      failures += compare_variant(backend, each.name, each.network, setup, variant);
    }
  }
  return failures;
}

std::string compare_with_slopes(const Network& network, Scale scale) {
  Backend reference("reference");
  Session session(reference, network);
  session.train();
  const Tensors weights = session.weights();
  const Tensors gradients = session.gradients();
  const double least_norm = least_norm_of(gradients, scale);
  std::string failures;
  for (const auto& [name, gradient] : gradients) {
    const auto last = std::ssize(gradient) - 1;
    const pb::Random random(last);
    const std::set<int64_t> indices{0, last, random.below(last + 1, 0), random.below(last + 1, 1),
                                    std::ranges::max_element(gradient) - gradient.begin()};
    // The first is small enough that a ReLU or a max pool seldom tips over, and the second settles
    // the cases where one does. The fp64 loss leaves ample digits.
    double error = INFINITY;
    for (const float nudge : {2e-6F, 2e-7F}) {
      std::vector<float> analytic;
      std::vector<float> numeric;
      for (const int64_t index : indices) {
        analytic.push_back(gradient[index]);
        numeric.push_back(central_difference(session, name, weights.at(name), index, nudge));
      }
      if (error = relative_error(analytic, numeric, least_norm); error < slope_tolerance) {
        break;
      }
    }
    if (error >= slope_tolerance) {
      failures += "the gradient of " + name + " is off by " + std::to_string(error) + "\n";
    }
    if (scale == Scale::own && std::ranges::count(gradient, 0.0F) == std::ssize(gradient)) {
      failures += "the gradient of " + name + " is zero, which shows nothing\n";
    }
  }
  return failures;
}

}  // namespace testing
