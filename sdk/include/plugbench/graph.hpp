// Describes a network. Each helper is a thin form of Graph::op; see docs/plugins/ops.md.
#pragma once

#include <plugbench/abi/layer.h>

#include <memory>
#include <optional>
#include <plugbench/options.hpp>
#include <plugbench/tensor.hpp>

namespace pb {

struct Node {
  PbNode id = -1;
};

// How a parameter starts.
struct Init {
  int32_t kind = PB_INIT_CONSTANT;
  double scale = 0;
};
inline Init constant(double value) {
  return {PB_INIT_CONSTANT, value};
}
inline Init uniform(double bound) {
  return {PB_INIT_UNIFORM, bound};
}
inline Init normal(double sigma) {
  return {PB_INIT_NORMAL, sigma};
}
inline Init truncated_normal(double sigma) {
  return {PB_INIT_TRUNCATED_NORMAL, sigma};
}

// A layer's name and the settings that most layers leave alone. A plain name converts to it:
//
//   g.conv(x, 64, {3, 3}, pb::Spec("conv1").same_padding().no_bias())
class Spec {
 public:
  Spec(const char* name = "") : name_(name) {}
  Spec(std::string name) : name_(std::move(name)) {}

  // Each of these takes one number for all spatial axes, or one for each.
  Spec& stride(Shape steps) { return set("stride", std::move(steps)); }
  Spec& padding(Shape both_sides) { return set("padding", std::move(both_sides)); }
  Spec& padding_after(Shape far_side) { return set("padding_after", std::move(far_side)); }
  Spec& output_padding(Shape far_side) { return set("output_padding", std::move(far_side)); }
  Spec& dilation(Shape steps) { return set("dilation", std::move(steps)); }

  Spec& same_padding() { return set("same_padding", true); }
  // A convolution with as many groups as channels is depthwise.
  Spec& groups(int64_t count) { return set("groups", count); }
  // Pools: keep a last window that hangs over the end.
  Spec& round_up() { return set("round_up", true); }
  Spec& no_bias() { return set("bias", false); }
  Spec& weights(Init init) { return set("weight_init", init.kind).set("weight_scale", init.scale); }
  Spec& bias(Init init) { return set("bias_init", init.kind).set("bias_scale", init.scale); }
  // Uses the weights of the earlier layer of this name.
  Spec& shared(bool reused = true) { return set("shared", reused); }
  Spec& epsilon(double value) { return set("epsilon", value); }
  // A negative axis counts from the end.
  Spec& axis(int64_t index) { return set("axis", index); }
  // Reductions: leave each reduced axis 1 long.
  Spec& keep_axes() { return set("keep_axes", true); }
  // resize: "nearest" or "linear". pad: "constant", "reflect" or "replicate".
  Spec& mode(std::string how) { return set("mode", std::move(how)); }
  // dense and linear: the weight is [inputs, outputs].
  Spec& transposed() { return set("transposed", true); }
  // A matrix's weights are held as "bf16", "int8" or "int4", which is for inference alone.
  Spec& storage(std::string format) { return set("storage", std::move(format)); }
  // attention: the share of its probabilities that training drops.
  Spec& dropout(double dropped) { return set("dropout", dropped); }
  Spec& causal() { return set("causal", true); }
  Spec& ignored_label(int64_t label) { return set("ignored_label", label); }

  template <class T>
  Spec& set(const std::string& attribute, T value) {
    attributes_.set(attribute, std::move(value));
    return *this;
  }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const Options& attributes() const { return attributes_; }

 private:
  std::string name_;
  Options attributes_;
};

class Graph {
 public:
  explicit Graph(const PbGraph* raw) : raw_(raw) {}

  Node op(const std::string& type, const std::vector<Node>& inputs, const Spec& spec = {}) {
    const std::vector<PbNode> ids = ids_of(inputs);
    Node result;
    call(raw_->add, raw_->self, type.c_str(), spec.name().c_str(), ids.data(),
         static_cast<int64_t>(ids.size()), PackedOptions(spec.attributes()).get(), &result.id);
    return result;
  }
  // The graph takes `self`. pb::add_layer is the typed form.
  Node layer(const PbLayerInterface* table, void* self, const std::vector<Node>& inputs,
             const std::string& name) {
    const std::vector<PbNode> ids = ids_of(inputs);
    Node result;
    call(raw_->add_layer, raw_->self, table, self, name.c_str(), ids.data(),
         static_cast<int64_t>(ids.size()), &result.id);
    return result;
  }
  // With the batch first.
  [[nodiscard]] Shape shape(Node node) const {
    int64_t rank = 0;
    const int64_t* lengths = nullptr;
    call(raw_->shape, raw_->self, node.id, &rank, &lengths);
    return {lengths, lengths + rank};
  }
  // A floating-point type for reals, int64 for integers and uint8 for booleans.
  [[nodiscard]] PbType type(Node node) const {
    require(PB_HAS(PbGraph, raw_, type), "tells no network its values' types");
    PbType found{};
    call(raw_->type, raw_->self, node.id, &found);
    return found;
  }
  // The elements of a value that depends only on constants and on weights with given values, such
  // as a shape that was computed. Nothing for any other.
  [[nodiscard]] std::optional<std::vector<double>> evaluate(Node node) const {
    require(PB_HAS(PbGraph, raw_, evaluate), "evaluates nothing while a network is described");
    const int64_t count = element_count(shape(node));
    const double* values = nullptr;
    call(raw_->evaluate, raw_->self, node.id, &values);
    return values == nullptr ? std::nullopt : std::optional(std::vector(values, values + count));
  }

  // A field of the dataset.
  Node input(const std::string& field) { return op("input", {}, Spec().set("field", field)); }
  // Training minimises the weighted sum of all that is given here.
  void minimize(Node loss, double weight = 1) {
    op("minimize", {loss}, Spec().set("weight", weight));
  }
  // What inference computes. With none, it is the first loss's prediction, named "output".
  void output(const std::string& name, Node x) { op("output", {x}, Spec().set("name", name)); }
  // A sentence for the user to read beside the results.
  void note(const std::string& text) { op("note", {}, Spec().set("text", text)); }
  // How many tokens a sample has, so that the results give tokens a second.
  void count_tokens(int64_t count) { op("count_tokens", {}, Spec().set("count", count)); }

  // Whether the experiment has `phase: generate`, and so wants `generate` in place of a loss.
  [[nodiscard]] bool generates() const {
    return PB_HAS(PbGraph, raw_, phase) && raw_->phase == PB_PHASE_GENERATE;
  }
  // Greedy generation from prompts of [batch, tokens], which gives the output "tokens".
  // logits_of(tokens, positions) describes the network up to the [batch, vocabulary] logits of each
  // row's last token. It is called for the prompts, and then for the one token of each later round,
  // where it gets the same weights and where each `attention` also sees its earlier keys and
  // values. `mask` is 0 where a prompt is padded. `positions` is [1, tokens], or with a mask
  // [batch, tokens].
  template <class Logits>
  void generate(Node prompts, std::optional<Node> mask, int64_t new_tokens,
                const Logits& logits_of) {
    const std::vector<Node> inputs = mask ? std::vector{prompts, *mask} : std::vector{prompts};
    std::vector<Node> round =
        results(op("begin_generation", inputs, Spec().set("new_tokens", new_tokens)), 2);
    if (new_tokens > 1) {
      round = results(op("next_token", {logits_of(round[0], round[1])}), 2);
    }
    op("end_generation", {logits_of(round[0], round[1])});
  }

  // Makes an existing weight start from what read(first, count, values) writes: `count` floats,
  // from the row-major index `first` on. `read` is kept, and called while the model is prepared.
  template <class Read>
  void load_weight(const std::string& name, Read read) {
    require(PB_HAS(PbGraph, raw_, load_weight), "lets no network load its weights");
    const PbWeightSource source{
        PB_WEIGHT_SOURCE_SIZE, std::make_unique<Read>(std::move(read)).release(),
        [](void* self) { delete static_cast<Read*>(self); },
        [](void* self, int64_t first, int64_t count, float* values, const PbError* error) {
          return guard(error, [&] { (*static_cast<Read*>(self))(first, count, values); });
        }};
    call(raw_->load_weight, raw_->self, name.c_str(), &source);
  }

  // A weight that belongs to no layer. The Spec's name is its whole name.
  Node parameter(Shape shape, Spec spec) {
    return op("parameter", {}, spec.set("shape", std::move(shape)));
  }
  // An existing weight, to tie another layer to it: g.linear(x, g.weight("embed.weight")).
  Node weight(const std::string& name) { return op("parameter", {}, Spec(name).shared()); }
  // In row-major order. One value fills the shape.
  Node constant(Shape shape, std::vector<double> values) {
    return op("constant", {},
              Spec().set("shape", std::move(shape)).set("values", std::move(values)));
  }
  Node integer_constant(Shape shape, std::vector<int64_t> values) {
    return op("constant", {},
              Spec().set("shape", std::move(shape)).set("integers", std::move(values)));
  }
  // A real with no axes, which broadcasts to any shape.
  Node scalar(double value) { return constant(Shape(), std::vector<double>(1, value)); }

  // Flattens each sample first.
  Node dense(Node x, int64_t outputs, Spec spec = {}) {
    return op("dense", {x}, spec.set("outputs", outputs));
  }
  // On the last axis.
  Node linear(Node x, int64_t outputs, Spec spec = {}) {
    return op("linear", {x}, spec.set("outputs", outputs));
  }
  // With a given weight, of [outputs, inputs].
  Node linear(Node x, Node weight, const Spec& spec = {}) {
    return op("linear", {x, weight}, spec);
  }
  Node matmul(Node a, Node b, const Spec& spec = {}) { return op("matmul", {a, b}, spec); }
  Node embedding(Node indices, int64_t count, int64_t width, Spec spec = {}) {
    return op("embedding", {indices}, spec.set("count", count).set("width", width));
  }
  // Along the first axis, or Spec::axis.
  Node gather(Node x, Node indices, const Spec& spec = {}) {
    return op("gather", {x, indices}, spec);
  }

  Node conv(Node x, int64_t channels, Shape window, Spec spec = {}) {
    return op("conv", {x}, spec.set("outputs", channels).set("window", std::move(window)));
  }
  Node conv_transpose(Node x, int64_t channels, Shape window, Spec spec = {}) {
    return op("conv_transpose", {x},
              spec.set("outputs", channels).set("window", std::move(window)));
  }
  // To these spatial lengths.
  Node resize(Node x, Shape lengths, Spec spec = {}) {
    return op("resize", {x}, spec.set("size", std::move(lengths)));
  }
  // By whole factors.
  Node upsample(Node x, Shape factors, Spec spec = {}) {
    return op("resize", {x}, spec.set("scale", std::move(factors)));
  }
  // The lists are for the last axes.
  Node pad(Node x, Shape before, Shape after, Spec spec = {}) {
    return op("pad", {x}, spec.set("before", std::move(before)).set("after", std::move(after)));
  }
  Node max_pool(Node x, Shape window, Spec spec = {}) {
    return op("max_pool", {x}, spec.set("window", std::move(window)));
  }
  Node average_pool(Node x, Shape window, Spec spec = {}) {
    return op("average_pool", {x}, spec.set("window", std::move(window)));
  }
  // The mean over all spatial axes, each of which is left 1 long.
  Node global_average_pool(Node x, const Spec& spec = {}) {
    const Shape whole = shape(x);
    if (whole.size() < 3) {
      throw Error("global_average_pool needs spatial axes, but its input is " + to_string(whole));
    }
    return average_pool(x, Shape(whole.begin() + 2, whole.end()), spec);
  }

  Node batch_norm(Node x, const Spec& spec = {}) { return op("batch_norm", {x}, spec); }
  Node layer_norm(Node x, const Spec& spec = {}) { return op("layer_norm", {x}, spec); }
  Node rms_norm(Node x, const Spec& spec = {}) { return op("rms_norm", {x}, spec); }
  Node group_norm(Node x, int64_t groups, Spec spec = {}) {
    return op("group_norm", {x}, spec.groups(groups));
  }
  Node instance_norm(Node x, const Spec& spec = {}) { return op("instance_norm", {x}, spec); }
  Node dropout(Node x, double dropped, Spec spec = {}) {
    return op("dropout", {x}, spec.set("rate", dropped));
  }

  // Along the last axis, or Spec::axis.
  Node softmax(Node x, const Spec& spec = {}) { return op("softmax", {x}, spec); }
  Node log_softmax(Node x, const Spec& spec = {}) { return op("log_softmax", {x}, spec); }
  // Each is [batch, heads, tokens, width].
  Node attention(Node queries, Node keys, Node values, const Spec& spec = {}) {
    return op("attention", {queries, keys, values}, spec);
  }
  // A real mask is added to the scores. Any other keeps those where it is not 0.
  Node attention(Node queries, Node keys, Node values, Node mask, const Spec& spec = {}) {
    return op("attention", {queries, keys, values, mask}, spec);
  }
  Node rotary(Node x, const Spec& spec = {}) { return op("rotary", {x}, spec); }
  // With the angles given: each table is [tokens, width / 2] or [batch, tokens, width / 2].
  Node rotary(Node x, Node cosines, Node sines, const Spec& spec = {}) {
    return op("rotary", {x, cosines, sines}, spec);
  }

  Node flatten(Node x) { return op("flatten", {x}); }
  // One length may be -1, for what is left.
  Node reshape(Node x, Shape shape, Spec spec = {}) {
    return op("reshape", {x}, spec.set("shape", std::move(shape)));
  }
  // Axis i of the result is axis order[i] of x.
  Node transpose(Node x, Shape order, Spec spec = {}) {
    return op("transpose", {x}, spec.set("order", std::move(order)));
  }
  Node broadcast(Node x, Shape shape, Spec spec = {}) {
    return op("broadcast", {x}, spec.set("shape", std::move(shape)));
  }
  // As Python's x[start:end:step] on one axis.
  Node slice(Node x, int64_t axis, int64_t start, int64_t end, int64_t step = 1) {
    return op("slice", {x},
              Spec().axis(axis).set("start", start).set("end", end).set("step", step));
  }
  // Into this many equal parts.
  std::vector<Node> split(Node x, int64_t axis, int64_t parts, Spec spec = {}) {
    return results(op("split", {x}, spec.axis(axis).set("parts", parts)), parts);
  }
  // Into parts of these lengths.
  std::vector<Node> split_sizes(Node x, int64_t axis, const Shape& sizes, Spec spec = {}) {
    return results(op("split", {x}, spec.axis(axis).set("sizes", sizes)),
                   static_cast<int64_t>(sizes.size()));
  }
  // Along the channels, or Spec::axis.
  Node concat(const std::vector<Node>& parts, const Spec& spec = {}) {
    return op("concat", parts, spec);
  }
  // All results of an op or a layer that has several, from the first.
  static std::vector<Node> results(Node first, int64_t count) {
    std::vector<Node> all(static_cast<size_t>(count));
    for (Node& node : all) {
      node.id = first.id++;
    }
    return all;
  }

  // Over these axes, or over all.
  Node reduce_sum(Node x, Shape axes = {}, Spec spec = {}) {
    return reduce("reduce_sum", x, std::move(axes), std::move(spec));
  }
  Node reduce_mean(Node x, Shape axes = {}, Spec spec = {}) {
    return reduce("reduce_mean", x, std::move(axes), std::move(spec));
  }
  Node reduce_max(Node x, Shape axes = {}, Spec spec = {}) {
    return reduce("reduce_max", x, std::move(axes), std::move(spec));
  }
  Node reduce_min(Node x, Shape axes = {}, Spec spec = {}) {
    return reduce("reduce_min", x, std::move(axes), std::move(spec));
  }

  // These broadcast their inputs, as NumPy does.
  Node add(Node a, Node b, const Spec& spec = {}) { return op("add", {a, b}, spec); }
  Node subtract(Node a, Node b, const Spec& spec = {}) { return op("subtract", {a, b}, spec); }
  Node multiply(Node a, Node b, const Spec& spec = {}) { return op("multiply", {a, b}, spec); }
  Node divide(Node a, Node b, const Spec& spec = {}) { return op("divide", {a, b}, spec); }
  Node power(Node a, Node b, const Spec& spec = {}) { return op("power", {a, b}, spec); }
  Node maximum(Node a, Node b, const Spec& spec = {}) { return op("maximum", {a, b}, spec); }
  Node minimum(Node a, Node b, const Spec& spec = {}) { return op("minimum", {a, b}, spec); }
  Node equal(Node a, Node b, const Spec& spec = {}) { return op("equal", {a, b}, spec); }
  Node not_equal(Node a, Node b, const Spec& spec = {}) { return op("not_equal", {a, b}, spec); }
  Node less(Node a, Node b, const Spec& spec = {}) { return op("less", {a, b}, spec); }
  Node less_equal(Node a, Node b, const Spec& spec = {}) { return op("less_equal", {a, b}, spec); }
  Node greater(Node a, Node b, const Spec& spec = {}) { return op("greater", {a, b}, spec); }
  Node greater_equal(Node a, Node b, const Spec& spec = {}) {
    return op("greater_equal", {a, b}, spec);
  }
  Node logical_and(Node a, Node b, const Spec& spec = {}) {
    return op("logical_and", {a, b}, spec);
  }
  Node logical_or(Node a, Node b, const Spec& spec = {}) { return op("logical_or", {a, b}, spec); }
  Node where(Node condition, Node a, Node b, const Spec& spec = {}) {
    return op("where", {condition, a, b}, spec);
  }

  Node relu(Node x) { return op("relu", {x}); }
  Node relu6(Node x) { return op("relu6", {x}); }
  Node leaky_relu(Node x, double slope = 0.01) {
    return op("leaky_relu", {x}, Spec().set("slope", slope));
  }
  Node elu(Node x, double alpha = 1) { return op("elu", {x}, Spec().set("alpha", alpha)); }
  Node selu(Node x) { return op("selu", {x}); }
  Node sigmoid(Node x) { return op("sigmoid", {x}); }
  Node tanh(Node x) { return op("tanh", {x}); }
  Node gelu(Node x) { return op("gelu", {x}); }
  Node gelu_tanh(Node x) { return op("gelu_tanh", {x}); }
  Node silu(Node x) { return op("silu", {x}); }
  Node hard_swish(Node x) { return op("hard_swish", {x}); }
  Node hard_sigmoid(Node x) { return op("hard_sigmoid", {x}); }
  Node softplus(Node x) { return op("softplus", {x}); }

  Node exp(Node x) { return op("exp", {x}); }
  Node log(Node x) { return op("log", {x}); }
  Node sqrt(Node x) { return op("sqrt", {x}); }
  Node rsqrt(Node x) { return op("rsqrt", {x}); }
  Node reciprocal(Node x) { return op("reciprocal", {x}); }
  Node negate(Node x) { return op("negate", {x}); }
  Node abs(Node x) { return op("abs", {x}); }
  Node erf(Node x) { return op("erf", {x}); }
  Node sin(Node x) { return op("sin", {x}); }
  Node cos(Node x) { return op("cos", {x}); }
  Node floor(Node x) { return op("floor", {x}); }
  Node is_nan(Node x) { return op("is_nan", {x}); }
  Node logical_not(Node x) { return op("logical_not", {x}); }
  Node clip(Node x, double least, double most) {
    return op("clip", {x}, Spec().set("minimum", least).set("maximum", most));
  }
  // To "real", "integer" or "boolean".
  Node cast(Node x, const std::string& type) { return op("cast", {x}, Spec().set("to", type)); }
  Node stop_gradient(Node x) { return op("stop_gradient", {x}); }

  // The classes are on the last axis, or on Spec::axis, and the labels have the other axes.
  Node softmax_cross_entropy(Node logits, Node labels, const Spec& spec = {}) {
    return op("softmax_cross_entropy", {logits, labels}, spec);
  }
  // From logits, sigmoid_cross_entropy gives the same loss more accurately.
  Node binary_cross_entropy(Node probabilities, Node target) {
    return op("binary_cross_entropy", {probabilities, target});
  }
  Node sigmoid_cross_entropy(Node logits, Node target) {
    return op("sigmoid_cross_entropy", {logits, target});
  }
  Node l2_loss(Node prediction, Node target) { return op("l2_loss", {prediction, target}); }
  Node relative_l2_loss(Node prediction, Node target) {
    return op("relative_l2_loss", {prediction, target});
  }
  // Makes a loss of the mean of any value.
  Node mean_loss(Node x) { return op("mean_loss", {x}); }

 private:
  static void require(bool offered, const std::string& lack) {
    if (!offered) {
      throw Unsupported("this plugbench " + lack + "; use a newer one");
    }
  }
  Node reduce(const char* type, Node x, Shape axes, Spec spec) {
    if (!axes.empty()) {
      spec.set("axes", std::move(axes));
    }
    return op(type, {x}, spec);
  }
  static std::vector<PbNode> ids_of(const std::vector<Node>& nodes) {
    std::vector<PbNode> ids;
    ids.reserve(nodes.size());
    for (const Node node : nodes) {
      ids.push_back(node.id);
    }
    return ids;
  }

  const PbGraph* raw_;
};

}  // namespace pb
