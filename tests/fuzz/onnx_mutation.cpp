#include "tests/fuzz/onnx_mutation.hpp"

#include <onnx.pb.h>

#include <array>
#include <cstring>
#include <functional>
#include <limits>
#include <random>

namespace fuzz {
namespace {

// Lists every edit that a model allows, and makes a few of them.
class Mutator {
 public:
  explicit Mutator(uint64_t seed) : random_(seed) {}

  void mutate(onnx::ModelProto& model) {
    for (size_t count = 1 + below(3); count > 0; --count) {
      edits_.clear();
      for (onnx::OperatorSetIdProto& opset : *model.mutable_opset_import()) {
        edits_.emplace_back([&] { opset.set_version(7 + static_cast<int64_t>(below(19))); });
      }
      add(*model.mutable_graph());
      edits_[below(edits_.size())]();
    }
  }

 private:
  size_t below(size_t count) { return random_() % count; }

  int64_t integer() {
    constexpr std::array<int64_t, 10> extremes{
        100,       65'536,     INT32_MAX,        INT32_MIN,        INT64_MAX,
        INT64_MIN, -1'000'000, int64_t{1} << 32, int64_t{1} << 50, int64_t{1} << 62};
    return below(4) == 0 ? extremes.at(below(extremes.size()))
                         : static_cast<int64_t>(below(12)) - 4;
  }

  float real() {
    using Limits = std::numeric_limits<float>;
    constexpr std::array extremes{
        0.5F, 1e-30F, 1e9F, -1e30F, Limits::infinity(), Limits::quiet_NaN()};
    return below(2) == 0 ? extremes.at(below(extremes.size())) : static_cast<float>(integer());
  }

  int32_t data_type() { return static_cast<int32_t>(below(17)); }

  template <class List>
  auto any_of(List& list) {
    return list.Mutable(static_cast<int>(below(list.size())));
  }

  // Changes an element, adds one or drops one.
  template <class List, class Change>
  void add_list(List& list, const Change& change) {
    edits_.emplace_back([&list, change] { change(*list.Add()); });
    if (!list.empty()) {
      edits_.emplace_back([&list] { list.RemoveLast(); });
      edits_.insert(edits_.end(), 3, [this, &list, change] { change(*any_of(list)); });
    }
  }

  // It keeps as many values as its shape needs.
  void add(onnx::TensorProto& tensor) {
    const bool is_real = tensor.data_type() == onnx::TensorProto::FLOAT;
    const size_t width = is_real ? sizeof(float) : sizeof(int64_t);
    std::string& bytes = *tensor.mutable_raw_data();
    if (bytes.size() >= width) {
      edits_.insert(edits_.end(), 4, [this, &bytes, is_real, width] {
        const float fraction = real();
        const int64_t whole = integer();
        std::memcpy(&bytes[below(bytes.size() / width) * width],
                    is_real ? static_cast<const void*>(&fraction) : &whole, width);
      });
    }
    edits_.emplace_back([this, &tensor, &bytes, width] {
      size_t count = 1;
      tensor.clear_dims();
      for (size_t rank = below(4); rank > 0; --rank) {
        tensor.add_dims(static_cast<int64_t>(below(4)));
        count *= *tensor.dims().rbegin();
      }
      bytes.resize(count * width);
    });
    edits_.emplace_back([this, &tensor] { tensor.set_data_type(data_type()); });
  }

  void add(onnx::AttributeProto& attribute) {
    switch (attribute.type()) {
      case onnx::AttributeProto::INT:
        edits_.insert(edits_.end(), 3, [this, &attribute] { attribute.set_i(integer()); });
        return;
      case onnx::AttributeProto::FLOAT:
        edits_.emplace_back([this, &attribute] { attribute.set_f(real()); });
        return;
      case onnx::AttributeProto::INTS:
        return add_list(*attribute.mutable_ints(), [this](int64_t& each) { each = integer(); });
      case onnx::AttributeProto::FLOATS:
        return add_list(*attribute.mutable_floats(), [this](float& each) { each = real(); });
      case onnx::AttributeProto::TENSOR: return add(*attribute.mutable_t());
      case onnx::AttributeProto::GRAPH: return add(*attribute.mutable_g());
      default: return;
    }
  }

  void add(onnx::GraphProto& graph) {
    std::vector<std::string> names{""};
    for (onnx::ValueInfoProto& input : *graph.mutable_input()) {
      names.push_back(input.name());
      onnx::TypeProto::Tensor& type = *input.mutable_type()->mutable_tensor_type();
      edits_.emplace_back([this, &type] { type.set_elem_type(data_type()); });
      add_list(*type.mutable_shape()->mutable_dim(),
               [this](onnx::TensorShapeProto::Dimension& each) { each.set_dim_value(integer()); });
    }
    for (onnx::TensorProto& initializer : *graph.mutable_initializer()) {
      add(initializer);
    }
    for (onnx::NodeProto& node : *graph.mutable_node()) {
      names.insert(names.end(), node.output().begin(), node.output().end());
      add_list(*node.mutable_input(),
               [this, names](std::string& each) { each = names[below(names.size())]; });
      edits_.emplace_back([&node] { node.add_output("out" + std::to_string(node.output_size())); });
      for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
        add(attribute);
      }
    }
    edits_.emplace_back([&graph] {
      if (!graph.node().empty() && !graph.node(0).attribute().empty()) {
        graph.mutable_node(0)->mutable_attribute()->RemoveLast();
      }
    });
  }

  std::mt19937_64 random_;
  std::vector<std::function<void()>> edits_;
};

}  // namespace

std::string mutated_model(const std::string& bytes, uint64_t seed) {
  onnx::ModelProto model;
  if (!model.ParseFromString(bytes)) {
    return bytes;
  }
  Mutator(seed).mutate(model);
  return model.SerializeAsString();
}

}  // namespace fuzz

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names
extern "C" [[gnu::weak]] size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most_bytes);

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most_bytes,
                                          unsigned seed) {
  const std::string before(data, data + size);
  const std::string after = seed % 4 == 0 ? before : fuzz::mutated_model(before, seed);
  if (after == before || after.size() > most_bytes) {
    return LLVMFuzzerMutate(data, size, most_bytes);
  }
  std::ranges::copy(after, data);
  return after.size();
}
// NOLINTEND(readability-identifier-naming)
