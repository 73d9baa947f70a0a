#include "plugins/workloads/onnx/fields.hpp"

#include <algorithm>
#include <format>
#include <utility>

#include "core/base/text/number.hpp"
#include "core/base/text/strings.hpp"
#include "plugins/workloads/onnx/operation.hpp"
#include "plugins/workloads/onnx/operators/tensor_functions.hpp"

namespace onnx_model {
namespace {

Kind kind_of(const Declaration& input) {
  if (input.data_type == 0) {
    throw pb::Unsupported("it is not a tensor, and only those can be read from a dataset");
  }
  return kind_of_type(input.data_type);
}

PbType field_type_of(const Declaration& input) {
  if (input.data_type == onnx::TensorProto::BOOL || input.data_type == onnx::TensorProto::UINT8) {
    return pb::uint8;
  }
  return kind_of(input) == Kind::real ? pb::float32 : pb::int64;
}

// Of a picture of 224 x 224 in three colours, a clip of 16 of them, or 128 tokens with no past.
int64_t usual_length(const Declaration& input, size_t axis) {
  const std::string name = plugbench::lower_case(input.dimensions[axis].name);
  const size_t rank = input.dimensions.size();
  if (name.starts_with("past")) {
    return 0;
  }
  if (rank < 4 || field_type_of(input) == pb::int64 || name.find("seq") != std::string::npos) {
    return 128;
  }
  const bool ends_in_colours = input.dimensions.back().length.value_or(INT64_MAX) <= 4;
  if (name.find("channel") != std::string::npos || (axis == 1 && !ends_in_colours)) {
    return name.find("frame") != std::string::npos ? 16 : 3;
  }
  return axis + (ends_in_colours ? 3 : 2) < rank ? 16 : 224;
}

// A name such as "past + sequence" is the sum of its parts, if those are all known.
std::optional<int64_t> sum_named(const std::string& name, const Lengths& lengths) {
  int64_t sum = 0;
  for (const std::string& part : plugbench::split(name, "+")) {
    const auto found = lengths.find(plugbench::trimmed(part));
    const std::optional<int64_t> term =
        found != lengths.end() ? found->second : plugbench::parse_integer(plugbench::trimmed(part));
    if (!term || __builtin_add_overflow(sum, *term, &sum)) {
      return std::nullopt;
    }
  }
  return sum;
}

Lengths usual_lengths(const Signature& signature, Lengths lengths) {
  for (const bool sums : {false, true}) {
    for (const Declaration& input : signature.inputs) {
      for (size_t axis = 0; axis < input.dimensions.size(); ++axis) {
        const auto& [length, name] = input.dimensions[axis];
        if (!length && axis != input.batch_axis && sums == (name.find('+') != std::string::npos)) {
          const int64_t most =
              input.dimensions.size() == 2 ? signature.most_tokens.value_or(INT64_MAX) : INT64_MAX;
          lengths.emplace(
              name, sum_named(name, lengths).value_or(std::min(usual_length(input, axis), most)));
        }
      }
    }
  }
  return lengths;
}

// Without the axes that are `left_out`. An open length that is not known counts as `otherwise`.
Shape shape_under(const Declaration& declared, const Lengths& lengths, int64_t otherwise,
                  const std::set<std::optional<size_t>>& left_out = {}) {
  Shape shape;
  for (size_t axis = 0; axis < declared.dimensions.size(); ++axis) {
    const auto& [length, name] = declared.dimensions[axis];
    if (const auto found = lengths.find(name); !left_out.contains(axis)) {
      shape.push_back(length.value_or(found != lengths.end() ? found->second : otherwise));
    }
  }
  check_shape(shape);
  return shape;
}

pb::Field usual_target(const Declaration& output, const Lengths& lengths, const Shape& sample) {
  const size_t rank = output.dimensions.size();
  if (rank < 2) {
    return pb::labels("target", 0);
  }
  const size_t class_axis = class_axis_among(rank);
  Shape shape = shape_under(output, lengths, 0, {0, class_axis});
  // Lengths that the file does not tell are those of the main input's tokens or pixels.
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const size_t alike = rank > 3 ? axis + 1 : axis;
    shape[axis] = shape[axis] > 0 ? shape[axis] : (alike < sample.size() ? sample[alike] : 1);
  }
  return {"target", pb::int64, shape, output.dimensions[class_axis].length.value_or(0)};
}

// Gives each input the value of its field, in the shape that the file declares.
class InputReader {
 public:
  InputReader(Builder& builder, const Signature& signature, Lengths& lengths)
      : builder_(builder), is_alone_(signature.inputs.size() == 1), lengths_(lengths) {}

  Value read(const Declaration& input) {
    builder_.layer = input.name;
    const Kind kind = kind_of(input);
    const Value field = field_of(input);
    if (!field) {
      return {};
    }
    if (field.kind == Kind::real && kind != Kind::real) {
      throw pb::Error("it is of " + name_of_type(input.data_type) +
                      ", but the dataset gives reals, or integers that it scales");
    }
    batch_ = field.shape[0];
    const Value value = input.has_shape ? arranged(input, field) : field;
    reads_batch_ = reads_batch_ || !input.has_shape;
    check_lengths(input, value.shape);
    // A fixed length has no name that could tell a batch from, say, the colours of one picture.
    if (input.batch_axis && input.dimensions[*input.batch_axis].length && batch_ > 1 &&
        !std::exchange(noted_batch_, true)) {
      builder_.graph.note(std::format(
          "axis {} of the input '{}', {}, is taken as the batch, so a step counts as {} samples",
          *input.batch_axis, input.name, input.shape_text(), batch_));
    }
    return cast(value, kind);
  }

  // After the others, which give it its other lengths.
  Value empty(const Declaration& input) {
    Shape shape = shape_under(input, lengths_, 0);
    if (input.batch_axis) {
      shape[*input.batch_axis] = batch_;
    }
    return builder_.constant(shape, {}, kind_of(input));
  }

  void check_batch() const {
    if (!reads_batch_ && batch_ > 1) {
      throw pb::Error("no input has the dataset's batch as an axis, so batch_size must be 1");
    }
  }

 private:
  // Nothing for an input with no elements, which no dataset can hold.
  Value field_of(const Declaration& input) {
    const Shape shape = shape_under(input, lengths_, 1);
    if (pb::element_count(shape) == 0) {
      return {};
    }
    std::string absence;
    for (const std::string& name : {input.name, is_alone_ ? "input" : input.name}) {
      try {
        return builder_.value_of(builder_.graph.input(name));
      } catch (const pb::Error& error) {
        if (error.status() != PB_NOT_FOUND) {
          throw;
        }
        absence = absence.empty() ? error.what() : absence;
      }
    }
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const auto& [length, name] = input.dimensions[axis];
      if (!length && axis != input.batch_axis && usual_length(input, axis) == 0 &&
          lengths_.emplace(name, 0).first->second == 0) {
        return {};
      }
    }
    throw pb::Error(absence);
  }

  Value arranged(const Declaration& input, const Value& field) {
    const auto rank = std::ssize(input.dimensions);
    const int64_t sample_count = field.count() / batch_;
    if (input.batch_axis == 0 && rank == 2 && input.dimensions[1].length == sample_count) {
      reads_batch_ = true;
      return reshape(field, {batch_, sample_count});
    }
    if (input.batch_axis && field.rank() == rank) {
      reads_batch_ = true;
      return moved_axis(field, 0, static_cast<int64_t>(*input.batch_axis));
    }
    // One sample is the whole tensor.
    const Shape sample(field.shape.begin() + 1, field.shape.end());
    if (field.rank() == rank + 1 && (!input.batch_axis || batch_ == 1)) {
      return reshape(slice(field, 0, 0, 1), sample);
    }
    // The batch is as long as the input's first axis, as when a file holds each input as it is.
    if (!input.batch_axis && field.rank() == rank) {
      return field;
    }
    throw pb::Error(std::format("it is {}, but the dataset's samples are {}", input.shape_text(),
                                pb::to_string(sample)));
  }

  void check_lengths(const Declaration& input, const Shape& shape) {
    for (size_t axis = 0; axis < input.dimensions.size(); ++axis) {
      const auto& [length, name] = input.dimensions[axis];
      if (length && *length != shape[axis] && axis == input.batch_axis && shape[axis] == batch_) {
        throw pb::Error(std::format(
            "the file fixes its batch at {0}, not {1}; set batch_size to {0}, or export the model "
            "with a dynamic batch axis",
            *length, batch_));
      }
      if (length && *length != shape[axis]) {
        throw pb::Error(std::format("it is {}, but the dataset gives {}", input.shape_text(),
                                    pb::to_string(shape)));
      }
      if (!length && axis != input.batch_axis &&
          lengths_.emplace(name, shape[axis]).first->second != shape[axis]) {
        throw pb::Error(std::format(
            "the dataset gives its dimension '{}' the length {}, but model.dimensions or another "
            "input has {}",
            name, shape[axis], lengths_.at(name)));
      }
    }
  }

  Builder& builder_;
  const bool is_alone_;
  Lengths& lengths_;
  int64_t batch_ = 1;
  bool reads_batch_ = false;
  bool noted_batch_ = false;
};

std::string subject_of(const Declaration& input) {
  return "the input '" + input.name + "'";
}

}  // namespace

std::vector<pb::Field> usual_fields(const Signature& signature, const Lengths& chosen,
                                    bool trains) {
  const Lengths lengths = usual_lengths(signature, chosen);
  std::vector<pb::Field> fields;
  for (const Declaration& input : signature.inputs) {
    naming([&] { return subject_of(input); },
           [&] {
             const PbType type = field_type_of(input);
             Shape shape = shape_under(input, lengths, 1, {input.batch_axis});
             const int64_t classes = type == pb::int64 ? input.table_rows : 0;
             if (pb::element_count(shape) > 0) {
               fields.push_back({input.name, type, std::move(shape), classes});
             }
           });
  }
  if (trains && !fields.empty() && std::ranges::count(fields, "target", &pb::Field::name) == 0) {
    fields.push_back(usual_target(signature.outputs[0], lengths, fields[0].shape));
  }
  // A model that reads nothing still needs a dataset to count its steps.
  if (fields.empty()) {
    fields.push_back({"input", pb::float32, {1}});
  }
  return fields;
}

Values read_inputs(Builder& builder, const Signature& signature, Lengths& lengths) {
  InputReader reader(builder, signature, lengths);
  Values values;
  for (const Declaration& input : signature.inputs) {
    values.push_back(naming([&] { return subject_of(input); }, [&] { return reader.read(input); }));
  }
  reader.check_batch();
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = values[i] ? values[i] : reader.empty(signature.inputs[i]);
  }
  return values;
}

}  // namespace onnx_model
