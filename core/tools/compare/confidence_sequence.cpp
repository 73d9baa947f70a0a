#include "core/tools/compare/confidence_sequence.hpp"

#include <boost/math/distributions/students_t.hpp>
#include <boost/math/tools/toms748_solve.hpp>
#include <cmath>

namespace plugbench {
namespace {

// The first interval reaches `a` standard errors each way. The truth lies outside it, or outside
// any later one, with a probability of at most 2 (1 - F(a) + a f(a)), for Student's F and f.
double log_bound(double first_look, double confidence) {
  const boost::math::students_t student(first_look - 1);
  const auto excess = [&](double log_reach) {
    const double reach = std::exp(log_reach);
    return 2 * (cdf(complement(student, reach)) + reach * pdf(student, reach)) - (1 - confidence);
  };
  std::uintmax_t most_iterations = 100;
  const double log_reach =
      boost::math::tools::toms748_solve(
          excess, 0.0, 25.0, boost::math::tools::eps_tolerance<double>(30), most_iterations)
          .second;
  return first_look * std::log1p(std::exp(2 * log_reach) / (first_look - 1)) - std::log(first_look);
}

}  // namespace

ConfidenceSequence::ConfidenceSequence(int64_t first_look, double confidence)
    : first_look_(first_look), log_bound_(log_bound(static_cast<double>(first_look), confidence)) {}

std::optional<double> ConfidenceSequence::half_width(const Estimate& estimate) const {
  if (estimate.count < first_look_) {
    return std::nullopt;
  }
  const auto count = static_cast<double>(estimate.count);
  return std::sqrt(estimate.variance * (count - 1) *
                   std::expm1((log_bound_ + std::log(count)) / count));
}

std::optional<int64_t> ConfidenceSequence::count_needed(const Estimate& estimate, double wanted,
                                                        int64_t most) const {
  for (int64_t count = estimate.count + 1; count <= most; ++count) {
    if (half_width(estimate.with_count(count)).value_or(wanted) < wanted) {
      return count;
    }
  }
  return std::nullopt;
}

}  // namespace plugbench
