// The loop's state is in "loop_state" nodes, which only write_slice changes. A round reads the
// state first and moves it on last, so its nodes can be run again and again.
#include "plugins/backends/ops/generation.hpp"

#include <algorithm>
#include <format>
#include <limits>
#include <numeric>

#include "plugins/backends/graph/op.hpp"
#include "plugins/backends/ops/argmax.hpp"
#include "plugins/backends/ops/cumulative_sum.hpp"
#include "plugins/backends/ops/elementwise.hpp"
#include "plugins/backends/ops/endpoints.hpp"
#include "plugins/backends/ops/gather.hpp"
#include "plugins/backends/ops/views.hpp"
#include "plugins/backends/ops/write_slice.hpp"

namespace engine {

struct Generation {
  int64_t batch = 0;
  int64_t prompt_tokens = 0;
  int64_t new_tokens = 0;
  bool ended = false;

  // The latest values of the loop's state.
  Value tokens;      // [batch, 1, new tokens, 1], of reals
  Value last_token;  // [batch, 1, 1, 1]
  Value length;      // [1, 1, 1, 1]: the tokens that the caches hold before a round
  Values caches;     // the keys, and then the values, of each attention

  // Of the round that is being described.
  size_t used_caches = 0;
  Value mask;       // [batch, 1, 1, keys], if the prompts have one
  Value key_count;  // in decoding

  Value padding;  // [batch, 1]: how many tokens of each prompt the mask hides
};

namespace {

// Outputs are read as fp32, which holds each whole number up to this one.
constexpr int64_t largest_vocabulary = int64_t{1} << 24;
constexpr int64_t most_new_tokens = int64_t{1} << 24;

Value integer_scalar(Builder& builder, int64_t value) {
  return constant(builder, {}, {static_cast<double>(value)}, pb::int64);
}

// 0, step, 2 step and so on.
Value multiples_of(Builder& builder, int64_t step, Shape shape) {
  std::vector<double> values(pb::element_count(shape));
  std::ranges::generate(values, [step, next = int64_t{0}]() mutable {
    return static_cast<double>(std::exchange(next, next + step));
  });
  return constant(builder, std::move(shape), std::move(values), pb::int64);
}

Value loop_state(Builder& builder, Shape shape, PbType type) {
  return builder.add_one("loop_state", {}, {}, {std::move(shape), type});
}

void assign(Builder& builder, Value& state, Value value) {
  state = write_slice(builder, state, reshape(builder, value, builder.shape(state)));
}

// Null outside it.
Generation* open_generation(const Definition& definition) {
  Generation* generation = definition.description.generation.get();
  return generation != nullptr && !generation->ended ? generation : nullptr;
}

Generation& required_generation(const Definition& definition) {
  if (Generation* generation = open_generation(definition)) {
    return *generation;
  }
  throw pb::Error("it must come after begin_generation, and before end_generation");
}

// Returns the positions of the prompts' tokens.
Value apply_prompt_mask(Builder& builder, Generation& generation, Value given) {
  using enum Function;
  const int64_t tokens = generation.prompt_tokens;
  const Value kept = apply(builder, not_equal, {given, integer_scalar(builder, 0)});
  generation.mask = reshape(builder, kept, {generation.batch, 1, 1, tokens});
  const Value counts = cumulative_sum(builder, kept);
  generation.padding =
      apply(builder, subtract,
            {integer_scalar(builder, tokens), slice(builder, counts, 1, tokens - 1, 1)});
  return apply(
      builder, maximum,
      {apply(builder, subtract, {counts, integer_scalar(builder, 1)}), integer_scalar(builder, 0)});
}

Values define_begin_generation(Definition& definition) {
  definition.expect_inputs(1, 2);
  if (definition.request.context->phase != PB_PHASE_GENERATE) {
    throw pb::Unsupported("this network generates, so it runs only with 'phase: generate'");
  }
  if (definition.description.generation) {
    throw pb::Error("a network can generate only once");
  }
  const Value prompts = definition.input(0);
  const Value mask = definition.input(1);
  const Shape shape = definition.shape(prompts);
  if (shape.size() != 2 || definition.type(prompts) != pb::int64) {
    throw pb::Error(std::format("its prompts are {} of {}, but must be [batch, tokens] of integers",
                                pb::to_string(shape),
                                is_real(definition.type(prompts)) ? "reals" : "whole numbers"));
  }
  if (mask && definition.shape(mask) != shape) {
    throw pb::Error(std::format("its mask is {}, but its prompts are {}",
                                pb::to_string(definition.shape(mask)), pb::to_string(shape)));
  }
  const int64_t new_tokens = definition.positive("new_tokens");
  if (new_tokens > most_new_tokens) {
    throw pb::Error(
        std::format("'new_tokens' must be at most {}, not {}", most_new_tokens, new_tokens));
  }
  Generation generation{shape[0], shape[1], new_tokens};
  const Value positions = mask ? apply_prompt_mask(definition, generation, mask)
                               : multiples_of(definition, 1, {1, shape[1]});
  generation.tokens =
      loop_state(definition, {shape[0], 1, new_tokens, 1}, definition.formats.exact);
  definition.description.generation = std::make_shared<Generation>(std::move(generation));
  definition.graph.sample_tokens = shape[1];
  definition.graph.new_tokens = new_tokens;
  if (const pb::Field* field = definition.field_behind(prompts)) {
    definition.graph.prompt_field = field->name;
  }
  return {prompts, positions};
}

// The token as a real, or NaN if its logit is not finite. A NaN among the logits always wins, so
// the output shows every request that has diverged.
Value checked_token(Builder& builder, Value logits, Value token) {
  using enum Function;
  using Limits = std::numeric_limits<double>;
  const Shape shape = builder.shape(logits);
  const Value place =
      shape[0] == 1 ? token
                    : apply(builder, add, {token, multiples_of(builder, shape[1], {shape[0]})});
  const Value best = gather(builder, reshape(builder, logits, {shape[0] * shape[1]}), place, 0);
  const Value finite =
      apply(builder, less, {apply(builder, abs, {best}), scalar(builder, Limits::infinity())});
  return apply(builder, where, {finite, token, scalar(builder, Limits::quiet_NaN())});
}

// Picks each row's token and adds it to the others. Returns it.
Value end_round(Definition& definition, Generation& generation) {
  definition.expect_inputs(1);
  const Value logits = definition.input(0);
  const Shape shape = definition.shape(logits);
  if (shape.size() != 2 || shape[0] != generation.batch || shape[1] > largest_vocabulary ||
      !is_real(definition.type(logits))) {
    throw pb::Error(std::format(
        "its logits are {}, but must be [{}, vocabulary] of reals, for each row's last token, with "
        "a vocabulary of at most {}",
        pb::to_string(shape), generation.batch, largest_vocabulary));
  }
  if (generation.used_caches != generation.caches.size()) {
    throw pb::Error(
        std::format("the prompt's round has {} attentions, but a later one {}; describe the same "
                    "network in both",
                    generation.caches.size() / 2, generation.used_caches / 2));
  }
  definition.layer = "next_token";
  const Value token = argmax(definition, logits);
  const Value checked =
      reshape(definition, checked_token(definition, logits, token), {generation.batch, 1, 1, 1});
  const Value made_before =
      generation.key_count
          ? apply(definition, Function::subtract,
                  {generation.key_count, integer_scalar(definition, generation.prompt_tokens)})
          : Value{};
  generation.tokens = write_slice(definition, generation.tokens, checked, made_before);
  return token;
}

Values define_next_token(Definition& definition) {
  Generation& generation = required_generation(definition);
  if (definition.pass == Pass::decode || generation.new_tokens == 1) {
    throw pb::Error("it comes once, and only if there is more than one new token");
  }
  const Value token = end_round(definition, generation);
  generation.last_token = loop_state(definition, {generation.batch, 1, 1, 1}, pb::int64);
  generation.length = loop_state(definition, {1, 1, 1, 1}, pb::int64);
  assign(definition, generation.last_token, token);
  assign(definition, generation.length, integer_scalar(definition, generation.prompt_tokens));
  if (generation.mask) {
    const Value added = filled_like(definition, generation.mask, 3, generation.new_tokens, 1);
    generation.mask = concat(definition, {generation.mask, added}, 3);
  }

  definition.pass = definition.description.pass = Pass::decode;
  generation.used_caches = 0;
  const Value length = reshape(definition, generation.length, {1});
  generation.key_count = apply(definition, Function::add, {length, integer_scalar(definition, 1)});
  return {reshape(definition, generation.last_token, {generation.batch, 1}),
          generation.padding ? apply(definition, Function::subtract, {length, generation.padding})
                             : reshape(definition, length, {1, 1})};
}

Values define_end_generation(Definition& definition) {
  Generation& generation = required_generation(definition);
  if (definition.pass != Pass::decode && generation.new_tokens > 1) {
    throw pb::Error("next_token must come before it, since there is more than one new token");
  }
  const Value token = end_round(definition, generation);
  Values state = generation.caches;
  if (definition.pass == Pass::decode) {
    assign(definition, generation.last_token, token);
    assign(definition, generation.length, generation.key_count);
    state.insert(state.end(), {generation.last_token, generation.length});
  }
  add_output(definition, "tokens",
             reshape(definition, generation.tokens, {generation.batch, generation.new_tokens}));
  definition.graph.outputs.back().whole_numbers = true;
  // Only the next round reads these, so they would count as dead.
  Values& needed = definition.graph.nodes.back().inputs;
  needed.insert(needed.end(), state.begin(), state.end());
  generation.ended = true;
  return {};
}

// Returns the cache, with x in it.
Value write_to_cache(Definition& definition, Generation& generation, Value x) {
  Shape shape = definition.shape(x);
  shape[2] = generation.prompt_tokens + generation.new_tokens;
  if (definition.pass != Pass::decode) {
    generation.caches.push_back(loop_state(definition, shape, definition.formats.compute));
  } else if (generation.used_caches == generation.caches.size()) {
    throw pb::Error(
        std::format("the prompt's round has only {} attentions; describe the same network in both",
                    generation.caches.size() / 2));
  }
  Value& cache = generation.caches[generation.used_caches++];
  if (const Shape& held = definition.shape(cache); held != shape) {
    throw pb::Error(
        std::format("it has {} key heads of width {}, but had {} of width {} in the prompt's round",
                    shape[1], shape[3], held[1], held[3]));
  }
  return cache = write_slice(definition, cache, x, generation.length);
}

std::vector<Op> generation_ops() {
  return {{.name = "begin_generation", .define = define_begin_generation},
          {.name = "next_token", .define = define_next_token},
          {.name = "end_generation", .define = define_end_generation},
          // Memory that starts as zeros, and lasts as long as the model. Lowering knows it by name.
          {.name = "loop_state", .needs_kernel = false}};
}

const Registration generation_registration(generation_ops);

}  // namespace

Values cached_operands(Definition& definition, Values qkvm, Attributes& attributes) {
  qkvm.resize(5);
  Generation* generation = open_generation(definition);
  if (generation == nullptr) {
    return qkvm;
  }
  if (!attributes.boolean("causal")) {
    throw pb::Error("in generation it must be causal, since a cached token never sees later ones");
  }
  if (qkvm[3]) {
    throw pb::Error("in generation it takes no mask; give the prompts' mask to `generate`");
  }
  const bool decoding = definition.pass == Pass::decode;
  const int64_t tokens = decoding ? 1 : generation->prompt_tokens;
  if (const Shape& keys = definition.shape(qkvm[1]);
      keys[0] != generation->batch || keys[2] != tokens || definition.shape(qkvm[0])[2] > tokens) {
    throw pb::Error(std::format(
        "its queries are {} and its keys {}, but this round of generation has {} rows of {} tokens",
        pb::to_string(definition.shape(qkvm[0])), pb::to_string(keys), generation->batch, tokens));
  }
  const Value keys = write_to_cache(definition, *generation, qkvm[1]);
  const Value values = write_to_cache(definition, *generation, qkvm[2]);
  if (!decoding) {
    return {qkvm[0], qkvm[1], qkvm[2], generation->mask, {}};
  }
  attributes.set("mean_keys", static_cast<double>(generation->prompt_tokens) +
                                  static_cast<double>(generation->new_tokens) / 2);
  return {qkvm[0], keys, values, generation->mask, generation->key_count};
}

void check_in_generation(const Definition& definition, std::string_view op, size_t first_node) {
  const Generation* generation = definition.description.generation.get();
  if (generation == nullptr || op == "end_generation") {
    return;
  }
  if (generation->ended && definition.graph.nodes.size() > first_node) {
    throw pb::Error("nothing can be computed after `generate`; describe it before that, or in it");
  }
  if (op == "rotary" && definition.inputs.size() == 1) {
    throw pb::Error(
        "in generation it needs its cosines and sines, gathered by the round's positions, or every "
        "new token would count as the first");
  }
}

void check_generation(const Description& description, int32_t phase) {
  if (phase != PB_PHASE_GENERATE) {
    return;
  }
  if (!description.generation) {
    throw pb::Unsupported(
        "this network does not generate tokens; use 'phase: train' or 'phase: infer'");
  }
  if (!description.generation->ended) {
    throw pb::Error("its begin_generation has no end_generation");
  }
  const std::deque<Node>& nodes = description.graph.nodes;
  if (const auto loss = std::ranges::find_if(nodes, &Node::is_loss); loss != nodes.end()) {
    throw pb::Error("'" + loss->layer + "' is a loss, which generation has no use for; " +
                    "describe it only where the graph does not generate");
  }
}

}  // namespace engine
