// The forward passes that end in an activation and have no weights.
#include "plugins/backends/cpu/onednn.hpp"

namespace cpu {

Kernel make_kernel(const engine::ActivationForward& op) {
  return translating([&] {
    Sequence sequence;
    sequence.add_activation(op.activation, op.x, op.y);
    return sequence.finish();
  });
}

Kernel make_kernel(const engine::Add& op) {
  return translating([&] {
    const Descriptor flat = describe_flat(op.y);
    Sequence sequence;
    sequence.add(dnnl::binary::primitive_desc(cpu_engine(), dnnl::algorithm::binary_add, flat, flat,
                                              flat, attributes(op.activation)),
                 {{DNNL_ARG_SRC_0, op.a}, {DNNL_ARG_SRC_1, op.b}, {DNNL_ARG_DST, op.y}});
    return sequence.finish(op.activation);
  });
}

}  // namespace cpu
