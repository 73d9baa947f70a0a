// All that the engine knows of an op. Each file in ops/ registers its own, and fills in only the
// slots that it needs: a compound op can do with `define` and `expand`.
#pragma once

#include "plugins/backends/graph/definition.hpp"
#include "plugins/backends/graph/meaning.hpp"

namespace engine {

// What an op's backward rule works with. The nodes that it adds are part of the backward pass.
class Backward : public Builder {
 public:
  using Builder::Builder;
  virtual ~Backward() = default;
  Backward(const Backward&) = delete;
  Backward& operator=(const Backward&) = delete;

  [[nodiscard]] const Node& node() const { return graph.nodes[id_]; }
  [[nodiscard]] Value input(size_t index) const { return node().inputs[index]; }
  [[nodiscard]] Value result(int32_t index = 0) const { return {id_, index}; }
  // Absent for a loss, and for a result that no loss depends on.
  [[nodiscard]] virtual Value gradient(int32_t result = 0) = 0;
  // Whether the input is real, and comes after a trained weight.
  [[nodiscard]] virtual bool wants(size_t input) const = 0;
  // Adds to an input's gradient. Does nothing if that is not wanted, or `gradient` is absent.
  virtual void give(size_t input, Value gradient) = 0;
  // The same for the part of it from `first` along one axis.
  virtual void give_slice(size_t input, Value gradient, size_t axis, int64_t first) = 0;

 protected:
  NodeId id_ = -1;
};

// What an op works with as it turns a node into calls: it asks for its inputs in a form that its
// kernels take, and is given a copy where they are not in it. Absent operands stay absent.
class Placement {
 public:
  explicit Placement(const Formats& chosen) : formats(chosen) {}
  virtual ~Placement() = default;
  Placement(const Placement&) = delete;
  Placement& operator=(const Placement&) = delete;

  [[nodiscard]] virtual const Node& node() const = 0;
  // The type that the graph gives an input.
  [[nodiscard]] virtual PbType type(size_t input) const = 0;
  // With any strides.
  Tensor view(size_t input) { return view(input, type(input)); }
  virtual Tensor view(size_t input, PbType type) = 0;
  // With no gaps, and aligned to alignment_bytes.
  virtual Tensor dense(size_t input, PbType type, Layout layout = Layout::planar) = 0;
  // In the compute type and the layout of the formats.
  Tensor picture(size_t input) { return dense(input, formats.compute, formats.layout); }
  // In the compute type, with a stride of 1 along the last axis.
  Tensor contiguous_rows(size_t input) {
    const Tensor given = peek(input);
    return given.shape.back() == 1 || given.strides().back() == 1 ? view(input, formats.compute)
                                                                  : dense(input, formats.compute);
  }
  // The input's strides and shape alone, at no cost. Its type and values may be others.
  [[nodiscard]] virtual Tensor peek(size_t input) const = 0;

  // Memory for a result: dense, in this layout or with its axes in this order.
  virtual Tensor result(size_t index, Layout layout = Layout::planar) = 0;
  virtual Tensor result(size_t index, const std::vector<size_t>& order) = 0;
  // Makes a result a view of what `peek`, `view` or `dense` gave.
  virtual void alias(size_t index, const Tensor& tensor) = 0;

  // The first result may take the memory of one of the `overwritable` inputs, by their indices.
  virtual void emit(Call call, const std::vector<size_t>& overwritable = {}) = 0;
  // With the node's own op and attributes.
  void emit(Tensors inputs, Tensors results, const std::vector<size_t>& overwritable = {}) {
    emit(Call{node().op, node().attributes, std::move(inputs), std::move(results)}, overwritable);
  }
  // Converts an input into a view of a result.
  virtual void copy(size_t input, const Tensor& target) = 0;

  const Formats& formats;
};

// The axis of each operand, inputs first, along which a call only repeats its work; -1 for none.
struct BatchAxes {
  std::vector<int> axes;
  int64_t least = 1;  // a shorter batch would favour other kernels
};

// The values that verification may make up for an input.
struct Range {
  double least = -1;
  double most = 1;    // an integer stays below this
  bool kept = false;  // only the kernel that makes this input can make it valid
};

// For a weight of [outputs, inputs...]. A layer's results are then about as large as its inputs,
// and saturate no activation.
inline Range weight_range(const Shape& shape) {
  const double bound =
      std::sqrt(3 * static_cast<double>(shape[0]) / static_cast<double>(pb::element_count(shape)));
  return {-bound, bound};
}

// Gives the usual samples of a result, with only a few different indices on these axes.
using Sampler = std::function<std::vector<int64_t>(const std::vector<size_t>& sparse_axes)>;

struct Op {
  std::string name;
  // Turns a plugin's call into nodes. Empty for an op that only passes and other ops add.
  std::function<Values(Definition&)> define;

  // A primitive has a meaning, and a compound op is its expansion into other ops, with a value for
  // each result. One that has both says by `is_compound` which of them holds for a node.
  // Without that it is compound, and its kernels are verified by its meaning.
  Meaning (*meaning)(const Operands&) = nullptr;
  Values (*expand)(Builder&, const Node&) = nullptr;
  bool (*is_compound)(const Attributes&) = nullptr;
  // What a loss adds to the step's loss.
  Estimate (*loss)(const Operands&) = nullptr;
  // With none, a compound op is expanded for training, and a primitive stops gradients.
  void (*backward)(Backward&) = nullptr;
  // For a node that does something else when it is not trained.
  void (*for_inference)(Node&) = nullptr;
  // Multiply-adds, counted the direct way. With none, a compound op has those of its expansion.
  double (*macs)(const Call&) = nullptr;
  // What a kernel must read and write. With none, that is all of each operand.
  double (*bytes)(const Call&) = nullptr;

  // With none, all operands are planar, and the real inputs are in the compute type.
  void (*place)(Placement&) = nullptr;
  bool needs_kernel = true;  // false for views, and for what `place` does with copies
  // Its kernels can leave out any result from this one on, where nothing reads it.
  size_t first_optional_result = SIZE_MAX;
  // For tuning on a part of the batch.
  BatchAxes (*batch_axes)(const Call&) = nullptr;

  // The rest is for verification.
  std::vector<const char*> result_names{"the result"};
  // The elements to check, where the usual ones would cost too much or show too little.
  std::vector<int64_t> (*samples)(const Operands&, size_t result, const Sampler&) = nullptr;
  void (*ranges)(const Call&, std::vector<Range>& of_inputs) = nullptr;
  // For a last result that picks one of several values which may be within rounding of each other.
  std::optional<Pick> (*judge_pick)(const Operands&, int64_t index, int64_t picked) = nullptr;

  [[nodiscard]] bool expands(const Attributes& attributes) const {
    return expand != nullptr && (is_compound == nullptr || is_compound(attributes));
  }
};

// Defining one of these at namespace scope adds ops to the table.
struct Registration {
  explicit Registration(Op (*make)()) noexcept;
  explicit Registration(std::vector<Op> (*make)()) noexcept;
};

const std::map<std::string, Op, std::less<>>& all_ops();
const Op& op_named(std::string_view name);

}  // namespace engine
