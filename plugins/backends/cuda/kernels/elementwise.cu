// Functions of single elements, alone or in chains, in one pass over memory.
//
// One kernel interprets any chain. A thread takes four elements at a time, and keeps each value
// that is still needed in a slot of its own in shared memory, because registers cannot be indexed.
// Arithmetic on int64 has a kernel in fp64, and a dense sum or simple activation is an affine pass.
#include "plugins/backends/cuda/kernels/affine.hpp"
#include "plugins/backends/cuda/kernels/view.cuh"

namespace gpu {
namespace {

using engine::Chain;
using engine::Function;
using Quad = Floats<quad>;
using AllFunctions = std::make_integer_sequence<int, static_cast<int>(Function::constant) + 1>;

// What a kernel may have without asking for more.
constexpr size_t most_shared_bytes = size_t{48} * 1024;

// An instruction on slots.
struct Operation {
  Function function;
  float parameter;
  bool gradient;
  uint8_t arguments[3];
  uint8_t result;
};

// Input i is loaded into slot i.
struct Interpreted {
  int64_t count;
  int input_count;
  int operation_count;
  int result_count;
  View inputs[Chain::most_inputs];
  View results[Chain::most_results];
  Operation operations[Chain::most_instructions];
  uint8_t result_slots[Chain::most_results];
};
static_assert(sizeof(Interpreted) <= 4096, "the limit of a kernel's arguments on every driver");

// The library's sine keeps a table in local memory, for huge angles. This one takes whole quarter
// turns off in fp64, which is accurate up to about 2^50, and then sums Taylor's series.
__device__ float sine(float angle, int quarter_turns) {
  constexpr double quarter_turn = 1.5707963267948966;
  constexpr double quarter_turn_remainder = 6.123233995736766e-17;
  double rest = angle;
  while (std::fabs(rest) > 0.8) {
    const double turns = std::rint(rest * (1 / quarter_turn));
    rest = std::fma(-turns, quarter_turn_remainder, std::fma(-turns, quarter_turn, rest));
    const double past_whole = turns - 4 * std::floor(turns / 4);
    quarter_turns += past_whole > 0 ? static_cast<int>(past_whole) : 0;
  }
  const auto x = static_cast<float>(rest);
  const float s = x * x;
  const float value =
      quarter_turns % 2 == 0
          ? x + x * s * (-1.F / 6 + s * (1.F / 120 + s * (-1.F / 5040 + s * (1.F / 362880))))
          : 1 + s * (-0.5F + s * (1.F / 24 + s * (-1.F / 720 + s * (1.F / 40320))));
  return quarter_turns % 4 < 2 ? value : -value;
}

// Calls `body` with `function` as a constant, if it is one of these.
template <Function... Known, class Body>
__device__ bool with_one_of(Function function, const Body& body) {
  return ((function == Known && (body(std::integral_constant<Function, Known>{}), true)) || ...);
}

// The table's own switch would bring in the library's sine, so this one has a case for each number.
template <int... Numbers>
__device__ float apply_to_lane(const Operation& op, float a, float b, float c,
                               std::integer_sequence<int, Numbers...> /*all*/) {
  float value = 0;
  with_one_of<static_cast<Function>(Numbers)...>(op.function, [&](auto known) {
    constexpr Function function = decltype(known)::value;
    if constexpr (function == Function::sin || function == Function::cos) {
      value = sine(a, (function == Function::cos ? 1 : 0) + (op.gradient ? 1 : 0));
    } else if constexpr (function == Function::tan) {
      value = op.gradient ? engine::slope(function, op.parameter, a) : sine(a, 0) / sine(a, 1);
    } else if (op.gradient) {
      value = engine::slope(function, op.parameter, a);
    } else {
      value = engine::evaluate(function, op.parameter, a, b, c);
    }
  });
  return op.gradient ? b * value : value;
}

__device__ Quad apply(const Operation& op, Quad a, Quad b, Quad c) {
  // These are cheaper than the jump that would find them for each lane.
  const auto in_all_lanes = [&](auto known) {
    PB_UNROLL
    for (int n = 0; n < quad; ++n) {
      a.lanes[n] = engine::evaluate(decltype(known)::value, op.parameter, a.lanes[n], b.lanes[n],
                                    c.lanes[n]);
    }
  };
  if (op.gradient ||
      !with_one_of<Function::add, Function::multiply, Function::subtract, Function::constant,
                   Function::relu, Function::where>(op.function, in_all_lanes)) {
#pragma unroll 1
    for (int n = 0; n < quad; ++n) {
      shift(a, apply_to_lane(op, a.lanes[0], shift(b, 0), shift(c, 0), AllFunctions{}));
    }
  }
  return a;
}

__device__ Quad* dynamic_shared_quads() {
#ifdef __CUDACC__
  extern __shared__ Quad dynamic_shared[];
  return dynamic_shared;
#else
  return static_cast<Quad*>(emulator::dynamic_shared_memory());
#endif
}

__global__ void chain_kernel(const __grid_constant__ Interpreted chain) {
  await_previous_kernel();
  Quad* const own = dynamic_shared_quads() + threadIdx.x;
  const auto slot = [&](int index) -> Quad& { return own[size_t{blockDim.x} * index]; };
  for (int64_t first = first_index() * quad; first < chain.count; first += index_stride() * quad) {
#pragma unroll 1
    for (int i = 0; i < chain.input_count; ++i) {
      slot(i) = chain.inputs[i].load(first, chain.count);
    }
#pragma unroll 1
    for (int i = 0; i < chain.operation_count; ++i) {
      const Operation& op = chain.operations[i];
      const Quad a = slot(op.arguments[0]);
      const Quad b = op.arguments[1] != op.arguments[0] ? slot(op.arguments[1]) : a;
      slot(op.result) = apply(op, a, b, op.function == Function::where ? slot(op.arguments[2]) : a);
    }
#pragma unroll 1
    for (int i = 0; i < chain.result_count; ++i) {
      chain.results[i].store(first, chain.count, slot(chain.result_slots[i]));
    }
  }
}

// For the functions that take integers as they are, or give them.
__global__ void exact_kernel(const __grid_constant__ Interpreted chain, double parameter) {
  await_previous_kernel();
  for (int64_t i = first_index(); i < chain.count; i += index_stride()) {
    double a = 0;
    double b = 0;
    double c = 0;
#pragma unroll 1
    for (int k = chain.input_count; k-- > 0;) {
      c = b;
      b = a;
      a = chain.inputs[k].array.get<double>(chain.inputs[k].walk.offset(i));
    }
    using enum Function;
    with_one_of<negate, abs, floor, round, truncate, is_nan, logical_not, add, subtract, multiply,
                quotient, bitwise_and, maximum, minimum, equal, not_equal, less, less_equal,
                logical_and, logical_or, where, constant>(
        chain.operations[0].function,
        [&](auto known) { a = engine::evaluate(decltype(known)::value, parameter, a, b, c); });
    chain.results[0].array.set(chain.results[0].walk.offset(i), a);
  }
}

bool needs_exact_kernel(const engine::Elementwise& op, const engine::Tensors& operands) {
  const engine::Instruction& first = op.chain.instructions[0];
  const bool keeps_integers =
      engine::info_of(first.function).result != engine::FunctionInfo::Result::real ||
      first.function == Function::none || first.function == Function::constant;
  return op.chain.instructions.size() == 1 && !first.gradient && keeps_integers &&
         std::ranges::any_of(operands, [](const Tensor& each) { return each.type == pb::int64; });
}

// A slot is free again once its value has been read for the last time. Returns how many are used.
size_t assign_slots(const Chain& chain, Interpreted& program) {
  const auto inputs = static_cast<size_t>(program.input_count);
  std::vector<size_t> last_read(inputs + chain.instructions.size());
  for (size_t i = 0; i < chain.instructions.size(); ++i) {
    for (const int32_t argument : chain.instructions[i].arguments) {
      if (argument >= 0) {
        last_read[argument] = i;
      }
    }
  }
  for (const int32_t result : chain.results) {
    last_read[result] = chain.instructions.size();
  }
  std::vector<uint8_t> slots;      // of each register
  std::vector<size_t> busy_until;  // of each slot
  for (size_t i = 0; i < inputs; ++i) {
    slots.push_back(static_cast<uint8_t>(i));
    busy_until.push_back(last_read[i]);
  }
  for (size_t i = 0; i < chain.instructions.size(); ++i) {
    const engine::Instruction& instruction = chain.instructions[i];
    Operation& op = program.operations[i];
    op = {instruction.function, static_cast<float>(instruction.parameter), instruction.gradient};
    for (size_t k = 0; k < instruction.arguments.size(); ++k) {
      const int32_t argument = instruction.arguments[k];
      op.arguments[k] = argument >= 0 ? slots[argument] : op.arguments[0];
    }
    while (op.result < busy_until.size() && busy_until[op.result] > i) {
      ++op.result;
    }
    busy_until.resize(std::max<size_t>(busy_until.size(), op.result + 1U));
    busy_until[op.result] = last_read[inputs + i];
    slots.push_back(op.result);
  }
  for (size_t i = 0; i < std::min(chain.results.size(), Chain::most_results); ++i) {
    program.result_slots[i] = slots[chain.results[i]];
  }
  return busy_until.size();
}

// The activation, if the chain is activation(x) or activation(x + z) on operands that lie alike.
std::optional<engine::Activation> as_affine(const engine::Elementwise& op,
                                            const engine::Tensors& operands,
                                            const engine::Loops& loops) {
  const PbType type = operands[0].type;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!is_compute_type(type) || operands[i].type != type || loops.strides[i] != pb::Shape{1} ||
        operands[i].offset * pb::size_of(type) % pack_bytes != 0) {
      return std::nullopt;
    }
  }
  std::span<const engine::Instruction> rest = op.chain.instructions;
  int32_t last = 0;
  if (op.inputs.size() == 2 && rest[0].function == Function::add &&
      rest[0].arguments[0] != rest[0].arguments[1]) {
    rest = rest.subspan(1);
    last = 2;
  } else if (op.inputs.size() != 1) {
    return std::nullopt;
  }
  engine::Activation activation;
  if (rest.size() == 1 && engine::is_simple_activation(rest[0].function) && !rest[0].gradient &&
      rest[0].arguments[0] == last) {
    activation = {rest[0].function, rest[0].parameter};
    rest = {};
    ++last;
  }
  return rest.empty() && op.chain.results == std::vector{last} ? std::optional(activation)
                                                               : std::nullopt;
}

}  // namespace

Kernel make_kernel(const engine::Elementwise& op) {
  if (const std::optional<Kernel> gated = make_gated_kernel(op)) {
    return *gated;
  }
  engine::Tensors operands = op.results;
  operands.insert(operands.end(), op.inputs.begin(), op.inputs.end());
  const engine::Loops loops = engine::loops_over(operands);
  const int64_t count = operands[0].count();
  if (const std::optional<engine::Activation> activation = as_affine(op, operands, loops)) {
    return {op.chain.name(), [op, activation = *activation,
                              like = Tensor{{count}, operands[0].type}](const Frame& frame) {
              queue_affine(frame.context, like,
                           {frame.at(op.inputs[0]), frame.at(op.results[0]), activation,
                            op.inputs.size() == 2 ? frame.at(op.inputs[1]) : nullptr});
            }};
  }

  Interpreted program{count, static_cast<int>(op.inputs.size()),
                      static_cast<int>(op.chain.instructions.size()),
                      static_cast<int>(op.results.size())};
  for (size_t i = 0; i < operands.size(); ++i) {
    (i < op.results.size() ? program.results[i] : program.inputs[i - op.results.size()]) =
        View(operands[i], loops, i);
  }
  const size_t thread_bytes = assign_slots(op.chain, program) * sizeof(Quad);
  pb::cuda::Grid grid = grid_for_quads(count);
  while (grid.threads.x * thread_bytes > most_shared_bytes) {
    grid.threads.x /= 2;
    grid.blocks.x *= 2;
  }
  grid.shared_bytes = grid.threads.x * thread_bytes;
  const bool is_exact = needs_exact_kernel(op, operands);
  return {op.chain.name(), [=](const Frame& frame) {
            Interpreted placed = program;
            for (size_t i = 0; i < op.inputs.size(); ++i) {
              placed.inputs[i].array.data = frame.at(op.inputs[i]);
            }
            for (size_t i = 0; i < op.results.size(); ++i) {
              placed.results[i].array.data = frame.at(op.results[i]);
            }
            if (is_exact) {
              queue_kernel(frame.context, exact_kernel, grid_for(count), placed,
                           op.chain.instructions[0].parameter);
            } else {
              queue_kernel(frame.context, chain_kernel, grid, placed);
            }
          }};
}

}  // namespace gpu
