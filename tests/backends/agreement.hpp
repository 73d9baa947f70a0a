// Compares a back end with the reference. The results are values, not assertions, so that a test
// can also plant a fault and see it found.
#pragma once

#include "tests/backends/session.hpp"

namespace testing {

// What a tensor's error is a share of: its own norm, or at least a tenth of the norm of all that
// are read with it. The second is for graphs in which a gradient may cancel to nothing but
// rounding.
enum class Scale { own, shared };

// Each returns what is out of tolerance, one line for each, or "" if nothing is.
//
// One step: the loss, every gradient, the running statistics, and then inference's outputs. The
// back end's own verification must then find nothing either. For inference, only those last two.
// With an optimizer, the new weights stand for the gradients.
std::string compare_step(Backend& backend, const Network& network, const Setup& setup,
                         Scale scale = Scale::own);
// compare_step in either layout, with or without fusion. It heads what it finds with the name.
constexpr int variant_count = 4;
std::string compare_variant(Backend& backend, const std::string& name, const Network& network,
                            Setup setup, int variant, Scale scale = Scale::own);
// Three updates on new batches: each loss and, if `weights_too`, the change in every weight.
std::string compare_training(Backend& backend, const Network& network, const Setup& setup,
                             bool weights_too);
// compare_step by every candidate of every kernel.
std::string compare_candidates(Backend& backend, const Network& network, Setup setup);
// Each variant of each case of the op table.
std::string compare_table(Backend& backend, const Setup& setup);
// The model's own verification, after one step: its complaint, or what it had no oracle for.
std::string verify_step(Backend& backend, const Network& network, const Setup& setup);
// The reference's gradients against central differences of its loss.
std::string compare_with_slopes(const Network& network, Scale scale = Scale::own);

}  // namespace testing
