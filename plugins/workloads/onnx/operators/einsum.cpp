// Einsum. Its operands are joined from left to right, each pair by one matrix product.
#include <algorithm>
#include <format>

#include "core/base/text/printable.hpp"
#include "plugins/workloads/onnx/operators/operands.hpp"

namespace onnx_model {
namespace {

// One character for each axis. The axes of an ellipsis get characters below the letters, counted
// from its end, since that is where they broadcast.
using Labels = std::string;

bool holds(const Labels& labels, char label) {
  return labels.find(label) != Labels::npos;
}

template <class Keep>
Labels labels_where(Labels labels, const Keep& keep) {
  std::erase_if(labels, [&](char label) { return !keep(label); });
  return labels;
}

struct Factor {
  Value value;
  Labels labels;

  [[nodiscard]] int64_t axis_of(char label) const {
    return static_cast<int64_t>(labels.find(label));
  }
  // 1 for a label that it lacks.
  [[nodiscard]] Shape lengths_of(const Labels& wanted) const {
    Shape lengths;
    for (const char label : wanted) {
      lengths.push_back(holds(labels, label) ? value.shape[axis_of(label)] : 1);
    }
    return lengths;
  }
  // With the axes of `order`, which has all of its own.
  [[nodiscard]] Value arranged(const Labels& order) const {
    Shape axes;
    for (const char label : labels_where(order, [&](char each) { return holds(labels, each); })) {
      axes.push_back(axis_of(label));
    }
    return reshape(transpose(value, axes), lengths_of(order));
  }

  void take_diagonals() {
    for (size_t i = labels.size(); i-- > 0;) {
      const int64_t first = axis_of(labels[i]);
      const auto second = static_cast<int64_t>(i);
      if (first == second) {
        continue;
      }
      const int64_t length = value.shape[first];
      if (value.shape[second] != length) {
        throw pb::Error("its input " + pb::to_string(value.shape) + " has no such diagonal");
      }
      Shape order = axis_range(0, value.rank());
      std::rotate(order.begin() + first + 1, order.begin() + second, order.begin() + second + 1);
      Shape merged = value.shape;
      merged.erase(merged.begin() + second);
      merged[first] *= length;
      value = slice(reshape(transpose(value, order), merged), first, 0, merged[first], length + 1);
      labels.erase(i, 1);
    }
  }

  // Sums over the other axes. One of length 1 goes too, so that none is left to broadcast.
  void keep_only(const Labels& needed) {
    const Labels kept = labels_where(labels, [&](char label) {
      return holds(needed, label) && value.shape[axis_of(label)] > 1;
    });
    Shape summed;
    for (const char label : labels) {
      if (!holds(kept, label) && value.shape[axis_of(label)] > 1) {
        summed.push_back(axis_of(label));
      }
    }
    value = reshape(reduced_over("reduce_sum", value, summed), lengths_of(kept));
    labels = kept;
  }
};

// `needed` has the labels of the result and of the later operands.
Factor contracted(Factor a, Factor b, const Labels& needed) {
  a.keep_only(needed + b.labels);
  b.keep_only(needed + a.labels);
  a.keep_only(needed + b.labels);
  const Labels shared = labels_where(a.labels, [&](char label) { return holds(b.labels, label); });
  const auto is_own = [&](char label) { return !holds(shared, label); };
  const Labels batch = labels_where(shared, [&](char label) { return holds(needed, label); });
  const Labels depth = labels_where(shared, [&](char label) { return !holds(needed, label); });
  const Labels rows = labels_where(a.labels, is_own);
  const Labels columns = labels_where(b.labels, is_own);
  if (depth.empty()) {
    const Labels all = a.labels + columns;
    return {a.arranged(all) * b.arranged(all), all};
  }
  const auto matrices = [&](const Factor& x, const Labels& down, const Labels& across) {
    Shape shape = x.lengths_of(batch);
    shape.push_back(pb::element_count(x.lengths_of(down)));
    shape.push_back(pb::element_count(x.lengths_of(across)));
    return cast(reshape(x.arranged(batch + down + across), shape), Kind::real);
  };
  const Value y =
      a.value.builder->op("matmul", {matrices(a, rows, depth), matrices(b, depth, columns)});
  Shape shape = a.lengths_of(batch + rows);
  std::ranges::copy(b.lengths_of(columns), std::back_inserter(shape));
  return {reshape(y, shape), batch + rows + columns};
}

class Equation {
 public:
  Equation(std::string text, const Values& operands) : text_(std::move(text)) {
    std::erase(text_, ' ');
    const size_t arrow = text_.find("->");
    std::string_view rest = std::string_view(text_).substr(0, arrow);
    if (std::ranges::count(rest, ',') + 1 != std::ssize(operands)) {
      refuse("does not have one term for each input");
    }
    for (const Value& operand : operands) {
      const std::string_view term = rest.substr(0, rest.find(','));
      rest.remove_prefix(std::min(term.size() + 1, rest.size()));
      const int64_t hidden = std::max<int64_t>(operand.rank() - std::ssize(term) + 3, 0);
      add_factor({operand, labels_of(term, hidden)});
    }
    // Without an arrow: the ellipsis, and then the letters that occur once, in order.
    Labels single;
    int64_t ellipsis = 0;
    for (const auto& [label, length] : lengths) {
      ellipsis += label < 'A' ? 1 : 0;
      single += label < 'A' || std::ranges::count(text_, label) == 1 ? Labels{label} : "";
    }
    result = arrow == std::string::npos ? single : labels_of(text_.substr(arrow + 2), ellipsis);
    for (const char label : result) {
      if (!lengths.contains(label) || result.find(label) != result.rfind(label)) {
        refuse("has a letter in its result twice, or one that no input has");
      }
    }
  }

  std::vector<Factor> factors;
  std::map<char, int64_t> lengths;
  Labels result;

 private:
  [[noreturn]] void refuse(const std::string& fault) const {
    throw pb::Error(std::format("its equation {} {}", plugbench::in_quotes(text_), fault));
  }

  [[nodiscard]] Labels labels_of(std::string_view term, int64_t hidden) const {
    Labels labels(term);
    const size_t dots = labels.find("...");
    if (dots != Labels::npos) {
      labels.erase(dots, 3);
    }
    const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
    if (!std::ranges::all_of(labels, is_letter)) {
      refuse("may have only letters and one ellipsis in each term");
    }
    for (int64_t i = 1; dots != Labels::npos && i <= hidden; ++i) {
      labels.insert(dots, 1, static_cast<char>('A' - i));
    }
    return labels;
  }

  void add_factor(Factor factor) {
    const std::string misfit = "does not fit its input " + pb::to_string(factor.value.shape);
    if (std::ssize(factor.labels) != factor.value.rank()) {
      refuse(misfit);
    }
    for (size_t axis = 0; axis < factor.labels.size(); ++axis) {
      const int64_t own = factor.value.shape[axis];
      int64_t& length = lengths.try_emplace(factor.labels[axis], own).first->second;
      if (own != length && own != 1 && length != 1) {
        refuse(misfit);
      }
      length = own == 1 ? length : own;
    }
    factors.push_back(std::move(factor));
  }

  std::string text_;
};

Values sum_of_products(Operation& node) {
  Equation equation(node.text("equation"), node.tensors());
  const Kind kind = node.input(0).kind;
  if (std::ranges::any_of(node.tensors(), &Value::is_empty)) {
    Shape shape;
    for (const char label : equation.result) {
      shape.push_back(equation.lengths[label]);
    }
    return {node.builder.constant(shape, {0}, kind)};
  }
  std::map<char, size_t> last_use;
  for (size_t i = 0; i < equation.factors.size(); ++i) {
    equation.factors[i].take_diagonals();
    for (const char label : equation.factors[i].labels) {
      last_use[label] = i;
    }
  }
  Factor product = equation.factors[0];
  for (size_t i = 1; i < equation.factors.size(); ++i) {
    Labels needed = equation.result;
    for (const auto& [label, last] : last_use) {
      needed.append(last > i ? 1 : 0, label);
    }
    product = contracted(product, equation.factors[i], needed);
  }
  product.keep_only(equation.result);
  return {cast(product.arranged(equation.result), kind)};
}

Operators einsum_operators() {
  return {{"Einsum", sum_of_products}};
}

const Registration einsum_registration(einsum_operators);

}  // namespace
}  // namespace onnx_model
