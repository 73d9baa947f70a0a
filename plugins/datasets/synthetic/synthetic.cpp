// Random inputs, in (0, 1) or as tokens, with random labels, or else the fields that the model
// lists. A sample depends on the seed and its index alone.
#include <optional>
#include <plugbench/dataset.hpp>
#include <plugbench/random.hpp>

#include "../masks.hpp"

namespace {

// The sample in each row of a generated batch.
struct Rows {
  int64_t first;
  int64_t length;

  [[nodiscard]] PB_HOST_DEVICE int64_t sample(int64_t row) const { return (first + row) % length; }
};

// Never 0: some hardware runs faster on zeros.
PB_HOST_DEVICE float draw(const pb::Random& sample, int64_t index) {
  const float value = sample.uniform(index);
  return value > 0 ? value : 0x1p-25F;
}

struct DrawValue {
  pb::Random random;
  Rows rows;
  int64_t width;
  float* values;

  PB_HOST_DEVICE void operator()(int64_t i) const {
    values[i] = draw(random.fork(rows.sample(i / width)), i % width);
  }
};

struct DrawLabel {
  pb::Random random;
  Rows rows;
  int64_t classes;
  int64_t* labels;

  PB_HOST_DEVICE void operator()(int64_t row) const {
    labels[row] = random.below(classes, rows.sample(row));
  }
};

// Integers below a bound, in `width` of the columns of a field.
struct Integers {
  pb::Random random;
  int64_t bound;
  int field;
  int64_t first_column;
  int64_t width;

  PB_HOST_DEVICE void draw(int64_t sample, int64_t index, int64_t* row) const {
    row[first_column + index] = random.fork(sample).below(bound, index);
  }
};

struct DrawInteger {
  Integers integers;
  Rows rows;
  int64_t row_count;
  int64_t* values;

  PB_HOST_DEVICE void operator()(int64_t i) const {
    const int64_t row = i / integers.width;
    integers.draw(rows.sample(row), i % integers.width, values + row * row_count);
  }
};

template <class T>
struct SetValue {
  T value;
  T* values;

  PB_HOST_DEVICE void operator()(int64_t i) const { values[i] = value; }
};

// The shape of a target with a label for each position on the input's last `labelled_axes`.
pb::Shape label_shape(const pb::Options& options, const pb::Shape& input) {
  const int64_t axes = options.has("labelled_axes") ? options.integer("labelled_axes") : 0;
  if (axes > static_cast<int64_t>(input.size())) {
    throw pb::Error("labelled_axes is " + std::to_string(axes) + ", but the input is only " +
                    pb::to_string(input) + "; lower it, or set dataset.shape");
  }
  return {input.end() - axes, input.end()};
}

std::vector<pb::Field> input_and_target(const pb::DatasetRequest& request) {
  const pb::Options& options = request.options;
  const pb::Shape shape = options.has("shape") ? options.integers("shape") : request.usual_shape;
  const int64_t classes =
      options.has("classes") ? options.integer("classes") : request.usual_classes;
  if (shape.empty()) {
    throw pb::Error("the model has no usual input; set dataset.shape, as in [3, 224, 224]");
  }
  if (classes == 0) {
    throw pb::Error("the model has no usual number of classes; set dataset.classes");
  }
  const bool has_tokens = options.has("tokens") && options.boolean("tokens");
  return {{"input", has_tokens ? pb::int64 : pb::float32, shape, has_tokens ? classes : 0},
          {"target", pb::int64, label_shape(options, shape), classes}};
}

// `classes` replaces the limit of the target, of a main input with the same limit, as a language
// model's has, and of integers for which the model gives none.
pb::Field fitted_field(const pb::DatasetRequest& request, const pb::Field& usual) {
  const pb::Options& options = request.options;
  const pb::Field& main = request.usual_fields.front();
  const pb::Field* target = request.usual_field("target");
  pb::Field field{usual.name, usual.type, usual.shape, usual.classes};
  if (options.has("shape") && usual.shape == main.shape) {
    field.shape = options.integers("shape");
  }
  if (usual.type.code == PB_TYPE_FLOAT || usual.type.code == PB_TYPE_BFLOAT) {
    field.type = pb::float32;
    return field;
  }
  if (usual.type.code != PB_TYPE_INT && usual.type.code != PB_TYPE_UINT) {
    throw pb::Unsupported("the model reads '" + usual.name + "' as " + pb::to_string(usual.type) +
                          ", and only reals and integers are made up; use another dataset");
  }
  field.type = pb::int64;
  if (usual.type == pb::uint8 || masks::is_mask(usual.name)) {
    return field;
  }
  const bool follows_target =
      &usual == target ||
      (&usual == &main && (target == nullptr || target->classes == main.classes));
  if (options.has("classes") && (follows_target || usual.classes == 0)) {
    field.classes = options.integer("classes");
  }
  if (field.classes == 0 && &usual == target) {
    throw pb::Error("the model gives no limit for the integers of '" + usual.name +
                    "'; set dataset.classes");
  }
  return field;
}

std::vector<pb::Field> fields_of_model(const pb::DatasetRequest& request) {
  const pb::Options& options = request.options;
  std::vector<pb::Field> fields;
  for (const pb::Field& usual : request.usual_fields) {
    if (usual.name != "categories" || !options.has("categories")) {
      fields.push_back(fitted_field(request, usual));
    }
  }
  const auto contradicts = [](const std::string& option, const pb::Field& field) {
    return pb::Error("the model reads '" + field.name + "' as " + pb::to_string(field.type) + " " +
                     pb::to_string(field.shape) + "; leave out dataset." + option);
  };
  for (const pb::Field& field : fields) {
    if (&field == fields.data() && options.has("tokens") &&
        options.boolean("tokens") != (field.type == pb::int64)) {
      throw contradicts("tokens", field);
    }
    if (field.name == "target" && options.has("labelled_axes") &&
        label_shape(options, fields.front().shape) != field.shape) {
      throw contradicts("labelled_axes", field);
    }
  }
  return fields;
}

// The value of every element, for a listed field that is not drawn. A mask hides nothing. An
// integer with no limit may be a length, a count or a divisor, and 1 is valid as each.
std::optional<int> fixed_value(const pb::DatasetRequest& request, const pb::Field& field) {
  const pb::Field* usual = request.usual_field(field.name);
  // The main input is always drawn, so that samples differ.
  if (usual == nullptr || usual == request.usual_fields.data()) {
    return std::nullopt;
  }
  if (masks::is_mask(field.name)) {
    return field.classes == 1 ? 0 : masks::open_value(field.name);
  }
  const bool unlimited = field.type == pb::int64 && field.classes == 0 && usual->type != pb::uint8;
  return unlimited ? std::optional(1) : std::nullopt;
}

class Synthetic {
 public:
  explicit Synthetic(const pb::DatasetRequest& request)
      : fields_(request.usual_fields.empty() ? input_and_target(request)
                                             : fields_of_model(request)),
        length_(request.options.has("samples") ? request.options.integer("samples")
                                               : 64 * request.batch_size) {
    const pb::Random seeded(request.seed);
    int index = 0;
    for (const pb::Field& field : fields_) {
      const pb::Random random = seeded.fork("synthetic " + field.name);
      const int64_t bound = field.classes > 0 ? field.classes : 2;
      if (const std::optional<int> value = fixed_value(request, field)) {
        constants_.push_back({*value, index});
      } else if (field.type == pb::float32) {
        reals_.push_back({random, index});
      } else if (field.shape.empty()) {
        labels_.push_back({random, index, bound});
      } else {
        integers_.push_back({random, bound, index, 0, pb::element_count(field.shape)});
      }
      ++index;
    }
    const pb::Shape categories =
        request.options.has("categories") ? request.options.integers("categories") : pb::Shape();
    const pb::Random columns = seeded.fork("synthetic categories");
    int64_t column = 0;
    for (const int64_t count : categories) {
      integers_.push_back({columns.fork(column), count, index, column, 1});
      ++column;
    }
    if (column > 0) {
      fields_.push_back({"categories", pb::int64, {column}});
    }
  }

  [[nodiscard]] pb::DatasetInfo info() const { return {length_, fields_, PB_DATASET_RANDOM}; }

  void fill(const pb::Context& /*context*/, const pb::Fill& fill) const {
    for (const Constant& constant : constants_) {
      const pb::Tensor field = fill.field(constant.field);
      if (field.type() == pb::float32) {
        std::fill_n(field.data<float>(), field.count(), static_cast<float>(constant.value));
      } else {
        std::fill_n(field.data<int64_t>(), field.count(), constant.value);
      }
    }
    for (int64_t row = 0; row < fill.rows(); ++row) {
      const int64_t sample = fill.sample(row);
      for (const Source& reals : reals_) {
        const int64_t width = fill.field(reals.field).row_count();
        float* values = fill.field(reals.field).data<float>() + row * width;
        pb::vectorized([values, width, random = reals.random.fork(sample)] {
          for (int64_t i = 0; i < width; ++i) {
            values[i] = draw(random, i);
          }
        });
      }
      for (const Source& labels : labels_) {
        fill.field(labels.field).data<int64_t>()[row] = labels.random.below(labels.bound, sample);
      }
      for (const Integers& integers : integers_) {
        const pb::Tensor field = fill.field(integers.field);
        int64_t* values = field.data<int64_t>() + row * field.row_count();
        for (int64_t i = 0; i < integers.width; ++i) {
          integers.draw(sample, i, values);
        }
      }
    }
  }

  void generate(const pb::Context& context, const pb::Fill& fill) const {
    const Rows rows{fill.first_sample(), length_};
    for (const Constant& constant : constants_) {
      const pb::Tensor field = fill.field(constant.field);
      if (field.type() == pb::float32) {
        pb::for_each_index(
            context, field.count(),
            SetValue<float>{static_cast<float>(constant.value), field.data<float>()});
      } else {
        pb::for_each_index(context, field.count(),
                           SetValue<int64_t>{constant.value, field.data<int64_t>()});
      }
    }
    for (const Source& reals : reals_) {
      const pb::Tensor field = fill.field(reals.field);
      pb::for_each_index(context, field.count(),
                         DrawValue{reals.random, rows, field.row_count(), field.data<float>()});
    }
    for (const Source& labels : labels_) {
      pb::for_each_index(
          context, fill.rows(),
          DrawLabel{labels.random, rows, labels.bound, fill.field(labels.field).data<int64_t>()});
    }
    for (const Integers& integers : integers_) {
      const pb::Tensor field = fill.field(integers.field);
      pb::for_each_index(context, fill.rows() * integers.width,
                         DrawInteger{integers, rows, field.row_count(), field.data<int64_t>()});
    }
  }

 private:
  struct Source {
    pb::Random random;
    int field;
    int64_t bound = 0;  // of a label
  };
  struct Constant {
    int value;
    int field;
  };

  std::vector<pb::Field> fields_;
  int64_t length_;
  std::vector<Constant> constants_;
  std::vector<Source> reals_;
  std::vector<Source> labels_;      // one for each sample
  std::vector<Integers> integers_;  // all others
};

}  // namespace

PB_PLUGIN("synthetic", "1.0",
          pb::dataset<Synthetic>("synthetic", "random inputs and labels, with no files")
              .option(pb::integers("shape", "without the batch; by default the model's usual one")
                          .at_least(1))
              .option(pb::integer("classes", "by default the model's").at_least(1))
              .option(pb::integer("samples", "in an epoch; by default 64 batches").at_least(1))
              .option(pb::boolean("tokens", "inputs are integers below `classes`"))
              .option(pb::integer("labelled_axes",
                                  "a label for each position on this many of the input's last axes")
                          .at_least(0))
              .option(pb::integers("categories",
                                   "adds a field of this name, with an integer below each")
                          .at_least(1))
              .defaults("{pipeline: {mode: resident, shuffle: false}}"))
