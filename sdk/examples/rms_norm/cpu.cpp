// The CPU's kernels: a task takes a few whole rows. Their form in doubles is the layer's oracle.
#include <cmath>

#include "kernels.hpp"

namespace rms_norm {
namespace {

constexpr int64_t task_rows = 8;
constexpr int64_t task_columns = 64;

template <class T>
void forward_row(const Operands<T>& at, int64_t row, double epsilon) {
  using Real = pb::Arithmetic<T>;
  const int64_t first = row * at.width;
  Real squares = 0;
  for (int64_t i = first; i < first + at.width; ++i) {
    squares += Real(at.x[i]) * Real(at.x[i]);
  }
  const Real r = 1 / std::sqrt(squares / Real(at.width) + Real(epsilon));
  at.r[row] = r;
  for (int64_t i = first; i < first + at.width; ++i) {
    at.y[i] = T(Real(at.x[i]) * r * at.gain[i - first]);
  }
}

template <class T>
void backward_row(const Operands<T>& at, int64_t row) {
  using Real = pb::Arithmetic<T>;
  const int64_t first = row * at.width;
  Real products = 0;
  for (int64_t i = first; i < first + at.width; ++i) {
    products += Real(at.dy[i]) * at.gain[i - first] * Real(at.x[i]);
  }
  const Real r = at.r[row];
  const Real pull = r * r * products / Real(at.width);
  for (int64_t i = first; i < first + at.width; ++i) {
    at.dx[i] = T(r * (Real(at.dy[i]) * at.gain[i - first] - Real(at.x[i]) * pull));
  }
}

}  // namespace

void forward_on_cpu(const pb::Context& context, const pb::LayerCall& call, double epsilon) {
  pb::dispatch_real(call.output->type, [&](auto value) {
    const Operands<decltype(value)> at(call, false);
    const auto body = [at, epsilon](int64_t row) { forward_row(at, row, epsilon); };
    pb::for_each_index(context, at.rows, body, task_rows);
  });
}

void backward_on_cpu(const pb::Context& context, const pb::LayerCall& call) {
  pb::dispatch_real(call.output->type, [&](auto value) {
    const Operands<decltype(value)> at(call, true);
    const auto column_body = [at](int64_t column) { sum_column(at, column); };
    pb::for_each_index(context, at.width, column_body, task_columns);
    if (at.dx != nullptr) {
      const auto row_body = [at](int64_t row) { backward_row(at, row); };
      pb::for_each_index(context, at.rows, row_body, task_rows);
    }
  });
}

}  // namespace rms_norm
