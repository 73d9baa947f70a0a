// Each move takes an earlier value, bends it to a shape that it needs by views alone, and adds a
// few ops with random attributes. Values stay near 1 in size, and no norm sees values that are all
// alike, so that fp32 can be held to a tight tolerance.
#include "tests/backends/random_graph.hpp"

#include <cmath>
#include <cstdlib>
#include <numeric>
#include <plugbench/random.hpp>

#include "tests/backends/agreement.hpp"
#include "tests/backends/graph_calls.hpp"
#include "tests/backends/op_table.hpp"

namespace testing {
namespace {

using pb::Graph;
using pb::Node;
using pb::Shape;
using pb::Spec;

constexpr int moves_in_a_graph = 7;
constexpr int64_t most_elements = 300;
constexpr int64_t vocabulary = 6;

const std::vector<OpCase>& rows_with_a_body() {
  static const std::vector<OpCase> found = [] {
    std::vector<OpCase> all = op_table();
    std::erase_if(all, [](const OpCase& each) { return !each.body; });
    return all;
  }();
  return found;
}

const OpCase& row_of(uint64_t seed) {
  return rows_with_a_body()[seed % rows_with_a_body().size()];
}

// The one loss whose gradient is not its slope.
bool has_relative_loss(uint64_t seed) {
  return seed % 16 == 5;
}

class RandomGraph {
 public:
  RandomGraph(Graph& graph, uint64_t seed) : g_(graph), seed_(seed), random_(seed) {}

  void describe() {
    const Node input = g_.input("input");
    const Node first = g_.add(input, parameter({g_.shape(input).back()}));
    g_.output("first", first);
    values_.push_back({first});
    const int64_t row_at = below(moves_in_a_graph);
    for (int move = 0; move < moves_in_a_graph; ++move) {
      Node x = take(chance(4) ? below(std::ssize(values_)) : std::ssize(values_) - 1);
      x = chance(3) ? view(x) : x;
      x = move == row_at ? table_row(x) : any_move(x);
      values_.push_back({shrunk(chance(4) ? function(x) : x)});
    }
    for (size_t i = 0; i < values_.size(); ++i) {
      if (!values_[i].used || chance(8)) {
        g_.output("y" + std::to_string(i), values_[i].node);
        const Node one = loss(values_[i].node);
        g_.minimize(one, chance(2) ? 1 : 0.5);
      }
    }
  }

 private:
  struct Value {
    Node node;
    bool used = false;
  };

  int64_t below(int64_t bound) { return random_.below(bound, draws_++); }
  int64_t between(int64_t least, int64_t most) { return least + below(most - least + 1); }
  bool chance(int64_t one_in) { return below(one_in) == 0; }
  std::string one_of(const std::vector<std::string>& words) {
    return words[below(std::ssize(words))];
  }
  Shape lengths(int64_t count, int64_t least, int64_t most) {
    Shape shape(count);
    std::ranges::generate(shape, [&] { return between(least, most); });
    return shape;
  }
  Shape shuffled_axes(int64_t count) {
    Shape order(count);
    for (int64_t i = 0; i < count; ++i) {
      order[i] = i;
      std::swap(order[i], order[below(i + 1)]);
    }
    return order;
  }
  std::string new_name() { return "layer" + std::to_string(++names_); }
  // A bias of 0 would put a ReLU after it exactly on its corner.
  Spec affine() { return Spec(new_name()).weights(pb::uniform(1.5)).bias(pb::uniform(1)); }

  int64_t rank(Node x) { return std::ssize(g_.shape(x)); }
  int64_t count(Node x) { return pb::element_count(g_.shape(x)); }
  Node parameter(const Shape& shape) {
    return g_.parameter(shape, Spec(new_name()).weights(pb::uniform(1)));
  }
  Node take(int64_t index) {
    values_[index].used = true;
    return values_[index].node;
  }
  Node over_root_of(Node x, int64_t terms) {
    return g_.multiply(x, g_.scalar(1 / std::sqrt(static_cast<double>(terms))));
  }

  // With an axis at least, and not too large.
  Node shrunk(Node x) {
    while (count(x) > most_elements) {
      const Shape shape = g_.shape(x);
      const auto longest = std::ranges::max_element(shape);
      x = g_.slice(x, longest - shape.begin(), below(2), *longest, 2);
    }
    return rank(x) == 0 ? g_.reshape(x, {1}) : x;
  }

  // The elements of `x`, repeated or cut to fill a shape, often as a transposed view.
  Node fit(Node x, const Shape& shape, bool varied = false) {
    const Shape order = shuffled_axes(std::ssize(shape));
    const bool turned = g_.shape(x) != shape && chance(2);
    Shape stored = shape;
    for (size_t i = 0; turned && i < shape.size(); ++i) {
      stored[order[i]] = shape[i];
    }
    const int64_t wanted = pb::element_count(shape);
    if (const int64_t given = count(x); given != wanted) {
      x = g_.broadcast(g_.reshape(x, {1, given}), {wanted / given + 1, given});
      const int64_t start = below(count(x) - wanted + 1);
      x = g_.slice(g_.reshape(x, {-1}), 0, start, start + wanted);
    }
    x = g_.shape(x) == stored ? x : g_.reshape(x, stored);
    x = varied ? g_.add(x, noise(g_, stored, -1.5, 1.5)) : x;
    return turned ? g_.transpose(x, order) : x;
  }

  // A second operand: an earlier value, a weight or a constant.
  Node other(const Shape& shape) {
    if (chance(2)) {
      return fit(take(below(std::ssize(values_))), shape);
    }
    return chance(4) ? noise(g_, shape) : parameter(shape);
  }

  Shape that_broadcasts_to(Shape shape) {
    if (chance(3)) {
      return shape;
    }
    shape.erase(shape.begin(), shape.begin() + below(std::ssize(shape)));
    for (int64_t& length : shape) {
      length = chance(3) ? 1 : length;
    }
    return shape;
  }

  // `x` itself if it can be, with one to three spatial axes of at least this length.
  Node picture(Node x, int64_t least, bool varied = false) {
    Shape shape = g_.shape(x);
    if (shape.size() < 3 || shape.size() > 5 ||
        *std::min_element(shape.begin() + 2, shape.end()) < least) {
      const int64_t axes = chance(2) ? 2 : between(1, 3);
      shape = lengths(axes, least, std::max(least, 7 - axes));
      shape.insert(shape.begin(), {between(1, 2), between(1, axes == 3 ? 3 : 10)});
    }
    return fit(x, shape, varied);
  }

  Node any_move(Node x) {
    constexpr std::array moves{
        &RandomGraph::view,        &RandomGraph::function,   &RandomGraph::arithmetic,
        &RandomGraph::arithmetic,  &RandomGraph::selection,  &RandomGraph::reduction,
        &RandomGraph::concat,      &RandomGraph::pad,        &RandomGraph::resize,
        &RandomGraph::convolution, &RandomGraph::conv_block, &RandomGraph::conv_transpose,
        &RandomGraph::pool,        &RandomGraph::norm,       &RandomGraph::linear,
        &RandomGraph::matmul,      &RandomGraph::softmax,    &RandomGraph::attention,
        &RandomGraph::gather,      &RandomGraph::embedding,  &RandomGraph::dropout};
    return (this->*moves.at(below(moves.size())))(x);
  }

  Node table_row(Node x) {
    const OpCase& row = row_of(seed_);
    Shape shape = row.network.fields[0].shape;
    shape.insert(shape.begin(), row.network.batch);
    x = fit(x, shape, true);
    describe_with_prefix(g_, "row.", [&](Graph& g) { x = row.body(g, x); });
    return g_.sin(x);
  }

  Node view(Node x) {
    Shape shape = g_.shape(x);
    const int64_t axis = below(rank(x));
    const int64_t start = below(shape[axis]);
    switch (below(6)) {
      case 0: return g_.transpose(x, shuffled_axes(rank(x)));
      case 1: return g_.slice(x, axis, start / 2, shape[axis], between(1, 3));
      case 2:
        return start == 0 ? x : g_.split_sizes(x, axis, {start, shape[axis] - start})[below(2)];
      case 3: return rank(x) > 2 ? g_.flatten(x) : x;
      case 4: std::swap(shape[axis], shape.back()); return g_.reshape(x, shape);
      default:
        if (rank(x) > 4) {
          return x;
        }
        shape.insert(shape.begin() + axis, 1);
        x = g_.reshape(x, shape);
        shape[axis] = between(2, 3);
        return g_.broadcast(x, shape);
    }
  }

  Node function(Node x) {
    return g_.op(one_of({"relu", "leaky_relu", "elu", "sigmoid", "tanh", "gelu", "silu",
                         "hard_swish", "sin", "negate", "abs"}),
                 {x});
  }

  Node arithmetic(Node x) {
    Node y = other(that_broadcasts_to(g_.shape(x)));
    const std::string op = one_of({"add", "add", "subtract", "multiply", "maximum", "divide"});
    if (op == "divide") {
      return g_.divide(x, g_.exp(g_.sin(y)));
    }
    // A value less itself would be zero for any operand, which verification leaves unchecked.
    y = op == "multiply" || op == "subtract" ? g_.tanh(y) : y;
    return chance(2) ? g_.op(op, {x, y}) : g_.op(op, {y, x});
  }

  Node selection(Node x) {
    const Node bound = parameter(that_broadcasts_to(g_.shape(x)));
    const Node truth = g_.op(one_of({"less", "greater_equal"}), {x, bound});
    // The bound gets a gradient only as a value.
    const Node otherwise = g_.add(bound, other(that_broadcasts_to(g_.shape(x))));
    return g_.where(truth, x, otherwise);
  }

  Node reduction(Node x) {
    Shape axes = shuffled_axes(rank(x));
    axes.resize(between(1, std::max<int64_t>(1, rank(x) - 1)));
    const std::string op = one_of({"reduce_sum", "reduce_mean", "reduce_max", "reduce_min"});
    const bool kept = chance(2) || rank(x) == 1;
    Node y = g_.op(op, {x}, Spec().set("axes", axes).set("keep_axes", kept));
    y = op == "reduce_sum" ? over_root_of(y, count(x) / count(y)) : y;
    return kept && chance(2) ? g_.add(x, y) : y;
  }

  Node concat(Node x) {
    const int64_t axis = below(rank(x));
    Shape shape = g_.shape(x);
    shape[axis] = between(1, 3);
    std::vector<Node> parts{other(shape), x};
    if (chance(2)) {
      parts.insert(parts.begin(), x);
    }
    return g_.concat(parts, Spec().axis(axis));
  }

  Node pad(Node x) {
    const Shape shape = g_.shape(x);
    const int64_t axes = between(1, std::min<int64_t>(3, rank(x)));
    const std::string mode = one_of({"constant", "reflect", "replicate"});
    const int64_t shortest = *std::min_element(shape.end() - axes, shape.end());
    const int64_t most = mode == "reflect" ? std::min<int64_t>(2, shortest - 1) : 2;
    const Shape before = lengths(axes, 0, most);
    return g_.pad(x, before, lengths(axes, 0, most), Spec().mode(mode));
  }

  Node resize(Node x) {
    x = picture(x, 1);
    Spec spec;
    if (chance(2)) {
      spec.mode("linear").set("align_corners", chance(2));
    }
    return chance(2) ? g_.upsample(x, lengths(rank(x) - 2, 1, 2), spec)
                     : g_.resize(x, lengths(rank(x) - 2, 1, 6), spec);
  }

  int64_t groups_of(int64_t channels) {
    return chance(2) ? 1 : (chance(2) ? channels : std::gcd(channels, between(2, 6)));
  }

  Node convolution(Node x) {
    x = picture(x, 3);
    const int64_t axes = rank(x) - 2;
    const int64_t groups = groups_of(g_.shape(x)[1]);
    const bool dilated = chance(3);
    Spec spec = Spec().groups(groups).set("bias", !chance(3));
    spec.stride(lengths(axes, 1, 2)).dilation(lengths(axes, 1, dilated ? 2 : 1));
    spec.padding(lengths(axes, 0, 2)).padding_after(lengths(axes, 0, 1));
    const int64_t outputs = groups * between(1, groups > 2 ? 2 : 5);
    return g_.conv(x, outputs, lengths(axes, 1, dilated ? 2 : 3), spec);
  }

  // Any part of what fusion looks for.
  Node conv_block(Node x) {
    x = picture(x, 3, true);
    const int64_t channels = g_.shape(x)[1];
    const Shape window{chance(2) && channels > 2 ? 1 : 3};
    // One small weight for a whole channel would leave a norm almost no variance.
    const bool depthwise = chance(2) && window[0] > 1;
    Spec spec = Spec(new_name()).same_padding().groups(depthwise ? channels : 1);
    const double terms = std::pow(window[0], rank(x) - 2) * static_cast<double>(channels);
    Node y = g_.conv(x, channels, window, spec.weights(pb::uniform(std::sqrt(3 / terms))));
    y = over_a_batch(y) && chance(2) ? g_.batch_norm(y, affine()) : y;
    y = chance(2) ? g_.add(y, x) : y;
    y = chance(4) ? y : function(y);
    y = chance(3) ? g_.max_pool(y, {2}) : y;
    return g_.sin(chance(4) ? g_.conv(y, channels, window, spec.shared()) : y);
  }

  Node conv_transpose(Node x) {
    x = picture(x, 3);
    const int64_t axes = rank(x) - 2;
    const int64_t groups = groups_of(g_.shape(x)[1]);
    const int64_t stride = between(1, axes == 3 ? 1 : 3);
    Spec spec = Spec().groups(groups).stride({stride}).set("bias", !chance(3));
    spec.padding(lengths(axes, 0, 1)).output_padding(lengths(axes, 0, stride - 1));
    spec.dilation(lengths(axes, 1, 2)).weights(pb::uniform(0.5));
    const int64_t outputs = groups * between(1, 2);
    return g_.conv_transpose(x, outputs, lengths(axes, 1, 3), spec);
  }

  Node pool(Node x) {
    x = picture(x, 3);
    Spec spec = Spec().set("window", lengths(rank(x) - 2, 2, 3));
    spec.stride(lengths(rank(x) - 2, 1, 3)).padding({below(2)}).set("round_up", chance(2));
    return g_.op(one_of({"max_pool", "average_pool"}), {x}, spec);
  }

  bool over_a_batch(Node x) { return count(x) / g_.shape(x)[1] >= 6; }

  Node norm(Node x) {
    x = picture(x, 4, true);
    switch (below(5)) {
      case 0: return over_a_batch(x) ? g_.batch_norm(x, affine()) : x;
      case 1: return g_.layer_norm(x, affine().set("rank", between(1, 2)));
      case 2: return g_.rms_norm(x, Spec().set("rank", between(1, 2)));
      case 3: return g_.group_norm(x, groups_of(g_.shape(x)[1]), affine());
      default: return g_.instance_norm(x);
    }
  }

  Node linear(Node x) {
    x = rank(x) == 1 ? g_.reshape(x, {1, -1}) : x;
    const Spec spec = Spec(new_name()).set("bias", !chance(3));
    if (chance(3)) {
      return g_.dense(x, between(1, 20), spec);
    }
    const int64_t width = g_.shape(x).back();
    if (width > 20 || chance(2)) {
      return g_.linear(x, between(1, 20), spec);
    }
    const Node y = function(g_.linear(x, width, spec));
    return g_.add(x, chance(2) ? g_.linear(y, width, Spec(spec).shared())
                               : g_.matmul(y, g_.weight(spec.name() + ".weight")));
  }

  Node matmul(Node x) {
    x = rank(x) == 1 ? g_.reshape(x, {1, -1}) : x;
    const Shape shape = g_.shape(x);
    const bool on_the_left = chance(2);
    const int64_t depth = shape.end()[on_the_left ? -1 : -2];
    Shape second(shape.begin(), shape.end() - 2);
    second = second.empty() ? lengths(below(2), 2, 2) : that_broadcasts_to(second);
    const int64_t length = between(1, 5);
    second.insert(second.end(), {on_the_left ? depth : length, on_the_left ? length : depth});
    const Node y = other(second);
    return g_.sin(over_root_of(on_the_left ? g_.matmul(x, y) : g_.matmul(y, x), depth));
  }

  Node softmax(Node x) {
    const Spec spec = Spec().axis(below(rank(x)) - rank(x));
    // The sum keeps a gradient where the axis is 1 long.
    return g_.add(x, g_.op(one_of({"softmax", "log_softmax"}), {x}, spec));
  }

  Node attention(Node x) {
    const int64_t batch = between(1, 2);
    const int64_t key_heads = between(1, 2);
    const int64_t heads = key_heads * between(1, 3);
    const int64_t keys = between(2, 5);
    const int64_t queries = chance(2) ? keys : between(1, 5);
    const int64_t width = 2 * between(1, 3);
    std::vector<Node> inputs{fit(x, {batch, heads, queries, width}),
                             other({batch, key_heads, keys, width}),
                             other({batch, key_heads, keys, between(1, 5)})};
    if (chance(2)) {
      const bool interleaved = chance(2);
      inputs[0] = g_.rotary(inputs[0],
                            Spec().set("interleaved", interleaved).set("first_position", below(9)));
    }
    if (chance(2)) {
      const Shape mask = that_broadcasts_to({batch, heads, queries, keys});
      inputs.push_back(chance(2) ? other(mask) : g_.less(noise(g_, mask), g_.scalar(0.5)));
    }
    return g_.add(g_.op("attention", inputs, Spec().set("causal", chance(2))),
                  g_.slice(inputs[0], 3, 0, 1));
  }

  Node gather(Node x) {
    const int64_t axis = below(rank(x));
    const int64_t length = g_.shape(x)[axis];
    const Shape shape = lengths(rank(x) < 5 ? between(1, 2) : 1, 1, 3);
    const Shape indices = lengths(pb::element_count(shape), -length, length - 1);
    return g_.gather(x, g_.integer_constant(shape, indices), Spec().axis(axis));
  }

  Node embedding(Node x) {
    const std::string name = new_name();
    const int64_t width = between(1, 9);
    Node y = g_.embedding(fit(g_.input("tokens"), lengths(2, 1, 4)), vocabulary, width, name);
    y = g_.tanh(g_.add(y, fit(x, g_.shape(y))));
    return chance(2) ? over_root_of(g_.linear(y, g_.weight(name + ".weight")), width) : y;
  }

  Node dropout(Node x) { return g_.add(x, g_.dropout(x, 0.25)); }

  Node loss(Node x) {
    const Shape shape = g_.shape(x);
    if (has_relative_loss(seed_)) {
      return g_.relative_l2_loss(g_.exp(g_.sin(x)), noise(g_, shape));
    }
    switch (below(5)) {
      case 0: return g_.l2_loss(x, noise(g_, shape));
      case 1: return g_.sigmoid_cross_entropy(x, noise(g_, shape, 0, 1));
      case 2: return g_.binary_cross_entropy(g_.sigmoid(g_.sin(x)), noise(g_, shape, 0, 1));
      case 3: return g_.mean_loss(g_.multiply(g_.softplus(x), noise(g_, shape, 0.5, 2)));
      default: return cross_entropy(x);
    }
  }

  Node cross_entropy(Node x) {
    Shape shape = lengths(between(1, 2), 2, 4);
    const Node labels = fit(g_.input("tokens"), shape);
    const int64_t axis = between(1, std::ssize(shape));
    shape.insert(shape.begin() + axis, vocabulary);
    Spec spec = Spec().axis(axis);
    if (chance(2)) {
      spec.ignored_label(below(vocabulary));
    }
    return g_.softmax_cross_entropy(fit(x, shape, true), labels, spec);
  }

  Graph& g_;
  uint64_t seed_;
  pb::Random random_;
  int64_t draws_ = 0;
  int names_ = 0;
  std::vector<Value> values_;
};

}  // namespace

uint64_t random_graph_count() {
  return rows_with_a_body().size();
}

std::vector<uint64_t> random_graph_seeds() {
  const char* given = std::getenv("PLUGBENCH_TEST_GRAPHS");
  const std::string range = given != nullptr ? given : "0:" + std::to_string(random_graph_count());
  std::vector<uint64_t> seeds(std::stoul(range.substr(range.find(':') + 1)));
  std::iota(seeds.begin(), seeds.end(), std::stoul(range));
  return seeds;
}

Network random_graph(uint64_t seed) {
  const pb::Random random = pb::Random(seed).fork("fields");
  Shape shape(1 + random.below(3, 0));
  for (int64_t i = 0; i < std::ssize(shape); ++i) {
    shape[i] = 2 + random.below(12 / std::ssize(shape), 1 + i);
  }
  return {{{"input", pb::float32, shape}, {"tokens", pb::int64, {4}, vocabulary}},
          [seed](Graph& g) { RandomGraph(g, seed).describe(); },
          1 + random.below(3, 4)};
}

bool is_differentiable(uint64_t seed) {
  return row_of(seed).differentiable && !has_relative_loss(seed);
}

std::string with_graph(uint64_t seed, const std::string& failures) {
  if (failures.empty()) {
    return "";
  }
  std::string text = "random graph " + std::to_string(seed) + ":\n" + failures;
  const Network network = random_graph(seed);
  text += "for a batch of " + std::to_string(network.batch) + " inputs " +
          pb::to_string(network.fields[0].shape) + ", in\n";
  std::vector<GraphCall> calls;
  Backend reference("reference");
  try {
    const Session session(reference, recorded(network, calls), {.flags = 0, .prepare = false});
  } catch (const pb::Error& error) {
    text += "what the reference refuses (" + std::string(error.what()) + "):\n";
  }
  constexpr size_t widest = 240;  // constants would fill the screen
  for (const GraphCall& call : calls) {
    text += "  " + to_json(call).substr(0, widest) + "\n";
  }
  return text;
}

std::string compare_random_graph(Backend& backend, uint64_t seed, Setup setup) {
  std::string failures;
  // Each seed takes three of the eight ways, and any four in a row take all.
  const auto first = static_cast<int>(seed % variant_count);
  for (const auto& [phase, variant] : {std::pair{PB_PHASE_TRAIN, first},
                                       {PB_PHASE_TRAIN, variant_count - 1 - first},
                                       {PB_PHASE_INFER, first}}) {
    setup.phase = phase;
    failures += compare_variant(backend, phase == PB_PHASE_TRAIN ? "training" : "inference",
                                random_graph(seed), setup, variant, Scale::shared);
  }
  return with_graph(seed, failures);
}

}  // namespace testing
