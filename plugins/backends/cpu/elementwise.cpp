// Elementwise functions and their chains, in one pass over memory. An interpreter runs each
// instruction over a block that is small enough for all of its registers to stay in the first-level
// cache. A register is the operand's own memory where that holds the block as contiguous floats.
#include "plugins/backends/cpu/blocks.hpp"
#include "plugins/backends/cpu/kernels.hpp"
#include "plugins/backends/cpu/simd/functions.hpp"

namespace cpu {
namespace {

using engine::Chain;

constexpr int64_t register_bytes = 2048;
constexpr size_t most_registers = Chain::most_inputs + Chain::most_instructions;

// Integers are exact in doubles up to 2^53.
void evaluate(const engine::Instruction& instruction, const std::array<const double*, 3>& arguments,
              double* result, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const auto argument = [&](size_t index) { return arguments[index] ? arguments[index][i] : 0; };
    result[i] =
        instruction.gradient
            ? argument(1) * engine::slope(instruction.function, instruction.parameter, argument(0))
            : engine::evaluate(instruction.function, instruction.parameter, argument(0),
                               argument(1), argument(2));
  }
}

void evaluate(const engine::Instruction& instruction, const std::array<const float*, 3>& arguments,
              float* result, int64_t count) {
  apply({instruction.function, static_cast<float>(instruction.parameter), instruction.gradient},
        arguments, result, count);
}

engine::Tensors results_then_inputs(const engine::Elementwise& op) {
  engine::Tensors all = op.results;
  all.insert(all.end(), op.inputs.begin(), op.inputs.end());
  return all;
}

template <class T>
class Interpreter {
 public:
  explicit Interpreter(const engine::Elementwise& op)
      : chain_(op.chain),
        operands_(results_then_inputs(op)),
        results_(op.results.size()),
        inputs_(op.inputs.size()),
        blocks_(engine::loops_over(operands_), block_elements, block_elements),
        destinations_(chain_.instructions.size(), -1) {
    for (size_t i = 0; i < operands_.size(); ++i) {
      copies_.push_back(i < results_ ? block_copy(type, operands_[i].type)
                                     : block_copy(operands_[i].type, type));
    }
    // The first result may be at an input's address, so it must come after all that read inputs.
    const auto inputs = static_cast<int32_t>(inputs_);
    const bool passes_an_input = std::ranges::min(chain_.results) < inputs;
    for (size_t i = 0; i < results_; ++i) {
      const int32_t instruction = chain_.results[i] - inputs;
      const bool comes_last = instruction + 1 == std::ssize(destinations_) && !passes_an_input;
      if (instruction >= 0 && operands_[i].type == type && (i > 0 || comes_last)) {
        destinations_[instruction] = static_cast<int32_t>(i);
      }
    }
  }

  void operator()(const Frame& frame) const {
    pb::parallel_ranges(frame.context, blocks_.count(), grain / blocks_.most_elements(),
                        [&](int64_t begin, int64_t end) { run(frame, begin, end); });
  }

 private:
  static constexpr PbType type = pb::type_of<T>();
  static constexpr int64_t block_elements = register_bytes / sizeof(T);

  void run(const Frame& frame, int64_t begin, int64_t end) const {
    alignas(64) T storage[most_registers][block_elements];
    std::array<const T*, most_registers> registers{};
    // What each input's register holds, which for a broadcast is often what the next block needs.
    std::array<std::tuple<const void*, int64_t, int64_t>, Chain::most_inputs> held{};
    std::array<int64_t, Chain::most_results + Chain::most_inputs> offsets{};
    const auto address = [&](size_t operand) -> void* {
      const Tensor& tensor = operands_[operand];
      return frame.at<std::byte>(tensor) + offsets[operand] * pb::size_of(tensor.type);
    };
    for (int64_t block = begin; block < end; ++block) {
      const auto [rows, columns] = blocks_.locate(block, offsets.data());
      for (size_t i = 0; i < inputs_; ++i) {
        const size_t operand = results_ + i;
        const Strides strides = blocks_.strides(operand);
        const void* from = address(operand);
        if (operands_[operand].type == type && strides.column == 1 &&
            (rows == 1 || strides.row == columns)) {
          registers[i] = static_cast<const T*>(from);
          continue;
        }
        registers[i] = storage[i];
        if (const std::tuple wanted{from, rows, columns}; held[i] != wanted) {
          copies_[operand](from, strides, storage[i], {columns, 1}, rows, columns, 1);
          held[i] = wanted;
        }
      }
      for (size_t i = 0; i < chain_.instructions.size(); ++i) {
        const engine::Instruction& instruction = chain_.instructions[i];
        std::array<const T*, 3> arguments{};
        for (size_t k = 0; k < arguments.size() && instruction.arguments[k] >= 0; ++k) {
          arguments[k] = registers[instruction.arguments[k]];
        }
        T* result = destinations_[i] < 0 ? storage[inputs_ + i]
                                         : static_cast<T*>(address(destinations_[i]));
        evaluate(instruction, arguments, result, rows * columns);
        registers[inputs_ + i] = result;
      }
      for (size_t i = results_; i-- > 0;) {
        if (const T* values = registers[chain_.results[i]]; values != address(i)) {
          copies_[i](values, {0, 1}, address(i), {0, 1}, 1, rows * columns, 1);
        }
      }
    }
  }

  Chain chain_;
  engine::Tensors operands_;
  size_t results_;
  size_t inputs_;
  Blocks blocks_;
  std::vector<BlockCopy> copies_;      // for each operand, from or to a register
  std::vector<int32_t> destinations_;  // for each instruction, the result that it writes, or -1
};

}  // namespace

Kernel make_kernel(const engine::Elementwise& op) {
  const auto is_integer = [](const Tensor& tensor) { return tensor.type == pb::int64; };
  if (std::ranges::any_of(results_then_inputs(op), is_integer)) {
    return {op.chain.name(), Interpreter<double>(op)};
  }
  return {op.chain.name(), Interpreter<float>(op)};
}

}  // namespace cpu
