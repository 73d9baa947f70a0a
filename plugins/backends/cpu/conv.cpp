// The candidates for a convolution: Winograd's where they apply, and the direct ones. Those do the
// part of a folded epilogue that they lack in passes of their own.
#include "plugins/backends/cpu/conv_direct.hpp"
#include "plugins/backends/cpu/pipeline.hpp"
#include "plugins/backends/cpu/simd/multiply.hpp"
#include "plugins/backends/cpu/winograd/winograd.hpp"

namespace cpu {
namespace {

using engine::Layout;

// Which of our own algorithms can do a pass.
struct Algorithms {
  bool winograd = false;
  bool depthwise = false;
  bool product = false;
  // Whether the product has columns enough to fill a good part of its vectors.
  bool wide = false;
  // Winograd's transforms are then shared by no other channel, and mostly add rounding.
  bool has_one_channel = false;

  // What only the product can fuse is a gain only where it is the one to use.
  [[nodiscard]] bool want_product() const { return product && wide && !winograd; }
};

Algorithms algorithms_for(const engine::Window& window, const Tensor& x, const Tensor& w,
                          const Tensor& y, int64_t columns, const Target& target) {
  if (!are_channels_last({x, w, y})) {
    return {};
  }
  const bool winograd = target.fast_algorithms && winograd::applies(window);
  const bool has_one_channel = x.shape[1] == 1 || y.shape[1] == 1;
  // A quarter of the multiplications in fp32 is less work than all in bf16, unless there is AMX.
  if (x.type != pb::float32 || y.type != pb::float32) {
    return {.winograd = winograd && target.training, .has_one_channel = has_one_channel};
  }
  const bool depthwise =
      window.groups > 1 && window.groups == x.shape[1] && window.groups == y.shape[1];
  return {winograd, depthwise, !depthwise, 2 * columns >= line_floats, has_one_channel};
}

Algorithms algorithms_for(const engine::ConvForward& op, const Target& target) {
  return algorithms_for(op.window, op.x, op.w, op.y, op.w.shape[0] / op.window.groups, target);
}

Algorithms algorithms_for(const engine::ConvBackwardData& op, const Target& target) {
  return algorithms_for(op.window, op.dx, op.w, op.dy, op.w.shape[1], target);
}

Algorithms algorithms_for(const engine::ConvBackwardWeights& op, const Target& target) {
  return algorithms_for(op.window, op.x, op.dw, op.dy, op.dw.count() / op.dw.shape[0], target);
}

template <class Op>
Candidate product_candidate(const Op& op, int32_t threads) {
  if constexpr (std::is_same_v<Op, engine::ConvForward>) {
    if (op.w.constant) {
      return {"indirect", [=] { return indirect(op, threads); }};
    }
  }
  return {"product", [=] { return by_product(op, threads); }};
}

template <class Op>
Candidates direct_candidates(const Op& op, const Algorithms& own, bool product_only,
                             const Target& target) {
  if (own.depthwise) {
    return {{"depthwise", [=] { return depthwise(op, target.threads); }}};
  }
  Candidates found;
  if (!product_only) {
    found.push_back({"primitive", [=] { return by_onednn(op, target); }});
  }
  if (own.product) {
    found.insert(own.wide || own.has_one_channel ? found.begin() : found.end(),
                 product_candidate(op, target.threads));
  }
  return found;
}

template <class Op>
Candidates on_fp32_weights(const Op& op, const Target& target) {
  Pipeline pipeline(op.operands());
  Op wide = op;  // NOLINT(performance-unnecessary-copy-initialization): some ops change it
  if constexpr (requires { op.w; }) {
    wide.w = op.w.type == pb::float32 ? op.w : pipeline.widened(op.w, Layout::channels_last);
  }
  if constexpr (requires { op.bias; }) {
    wide.bias = op.bias.type == pb::float32 ? op.bias : pipeline.widened(op.bias);
  }
  return pipeline.around(winograd::candidates(wide, target));
}

template <class Op>
Candidates after_winograd(const Op& op, const Algorithms& own, const Target& target,
                          const Candidates& direct) {
  Candidates found = own.winograd ? on_fp32_weights(op, target) : Candidates{};
  found.insert(own.has_one_channel ? found.begin() : found.end(), direct.begin(), direct.end());
  return found;
}

engine::Window window_of(const engine::FoldedPool& pool) {
  const size_t rank = pool.input.size() - 2;
  pb::Shape size(rank, 2);
  size[0] = rank == 3 ? pool.planes : 2;
  return {size, size, pb::Shape(rank), pb::Shape(rank)};
}

// A tensor whose two layouts coincide may name either.
Tensor as_channels_last(Tensor tensor) {
  tensor.layout = Layout::channels_last;
  return tensor;
}

// Returns the gradient of the convolution's own result.
Tensor back_through(const engine::Epilogue& epilogue, Tensor dy, const Tensor& dbias,
                    Pipeline& pipeline) {
  if (epilogue.activation || dbias) {
    const Tensor dx =
        epilogue.activation ? pipeline.temporary(dy.shape, dy.layout, dy.type) : Tensor{};
    pipeline.add(
        make_kernel(engine::ActivationBackward{epilogue.activation, epilogue.y, dy, dx, dbias}));
    dy = dx ? dx : dy;
  }
  if (const engine::FoldedPool& pool = epilogue.pool) {
    const Tensor dx = pipeline.temporary(pool.input, Layout::channels_last, dy.type);
    pipeline.add(make_kernel(
        engine::MaxPoolBackward{window_of(pool), as_channels_last(dy), pool.winners, dx}));
    dy = dx;
  }
  return dy;
}

bool is_empty(const engine::Epilogue& epilogue) {
  return !epilogue.activation && !epilogue.pool;
}

}  // namespace

bool accepts(const engine::ConvForward& op, const Target& target) {
  const Algorithms own = algorithms_for(op, target);
  const bool any_activation = own.depthwise || own.want_product();
  return (any_activation || engine::is_simple_activation(op.activation.kind)) &&
         (!op.pool || own.winograd) && (!op.addend || (own.product && own.wide && !op.pool));
}

bool accepts(const engine::ConvBackwardData& op, const Target& target) {
  const Algorithms own = algorithms_for(op, target);
  return (is_empty(op.epilogue) || own.winograd) && (!op.addend || own.want_product());
}

bool accepts(const engine::ConvBackwardWeights& op, const Target& target) {
  return (is_empty(op.epilogue) && !op.dbias) || algorithms_for(op, target).winograd;
}

Candidates make_candidates(const engine::ConvForward& op, const Target& target) {
  const Algorithms own = algorithms_for(op, target);
  Pipeline pipeline(op.operands());
  engine::ConvForward plain{op.window, op.activation, op.x, op.w, op.bias, op.y, {}, op.addend};
  std::vector<Kernel> after;
  if (op.pool) {
    plain.y = pipeline.temporary(op.pool.input, Layout::channels_last, op.y.type);
    after.push_back(make_kernel(engine::MaxPoolForward{window_of(op.pool), plain.y,
                                                       as_channels_last(op.y), op.pool.winners}));
  }
  const bool product_only = op.addend || !engine::is_simple_activation(op.activation.kind);
  return after_winograd(
      op, own, target, pipeline.around(direct_candidates(plain, own, product_only, target), after));
}

Candidates make_candidates(const engine::ConvBackwardData& op, const Target& target) {
  const Algorithms own = algorithms_for(op, target);
  Pipeline pipeline(op.operands());
  const Tensor dy = back_through(op.epilogue, op.dy, {}, pipeline);
  const engine::ConvBackwardData plain{op.window, dy, op.w, op.dx, {}, op.addend};
  return after_winograd(
      op, own, target,
      pipeline.around(direct_candidates(plain, own, static_cast<bool>(op.addend), target)));
}

Candidates make_candidates(const engine::ConvBackwardWeights& op, const Target& target) {
  const Algorithms own = algorithms_for(op, target);
  Pipeline pipeline(op.operands());
  const Tensor dy = back_through(op.epilogue, op.dy, op.dbias, pipeline);
  const engine::ConvBackwardWeights plain{op.window, op.x, dy, op.dw};
  return after_winograd(op, own, target,
                        pipeline.around(direct_candidates(plain, own, false, target)));
}

}  // namespace cpu
