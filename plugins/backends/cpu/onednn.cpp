#include "plugins/backends/cpu/onednn.hpp"

#include <oneapi/dnnl/dnnl_debug.h>

#include <array>

namespace cpu {
namespace {

using Tag = dnnl::memory::format_tag;

struct Eltwise {
  dnnl::algorithm algorithm;
  float alpha = 0;
  float beta = 0;
};

std::vector<Eltwise> eltwise_steps(engine::Activation activation) {
  using enum dnnl::algorithm;
  const auto parameter = static_cast<float>(activation.parameter);
  switch (activation.kind) {
    case engine::Function::none: return {};
    case engine::Function::relu: return {{eltwise_relu}};
    case engine::Function::relu6: return {{eltwise_clip, 0, 6}};
    case engine::Function::leaky_relu: return {{eltwise_relu, parameter}};
    case engine::Function::elu: return {{eltwise_elu, parameter}};
    case engine::Function::selu:
      return {{eltwise_elu, float{engine::selu_alpha}},
              {eltwise_linear, float{engine::selu_scale}}};
    case engine::Function::sigmoid: return {{eltwise_logistic}};
    case engine::Function::tanh: return {{eltwise_tanh}};
    default: throw pb::Unsupported(std::string("oneDNN cannot end in ") + name_of(activation.kind));
  }
}

pb::Error translated(dnnl_status_t status, const std::string& message) {
  return pb::Error("oneDNN: " + message + " (" + dnnl_status2str(status) + ")",
                   status == dnnl_unimplemented   ? PB_UNSUPPORTED
                   : status == dnnl_out_of_memory ? PB_OUT_OF_MEMORY
                                                  : PB_FAILED);
}

void check(dnnl_status_t status, const char* what) {
  if (status != dnnl_success) {
    throw translated(status, what);
  }
}

Locator locator_of(const Tensor& tensor) {
  if (!tensor) {
    return {};
  }
  return [tensor](const Frame& frame) { return frame.at(tensor); };
}

}  // namespace

const dnnl::engine& cpu_engine() {
  static const dnnl::engine instance(dnnl::engine::kind::cpu, 0);
  return instance;
}

dnnl::memory::data_type type_of(const Tensor& tensor) {
  return tensor.type == pb::bfloat16 ? dnnl::memory::data_type::bf16 : dnnl::memory::data_type::f32;
}

Descriptor describe(const Tensor& tensor, engine::Layout layout) {
  if (!tensor) {
    return {};
  }
  constexpr std::array planar{Tag::a, Tag::ab, Tag::abc, Tag::abcd, Tag::abcde};
  constexpr std::array last{Tag::a, Tag::ab, Tag::acb, Tag::acdb, Tag::acdeb};
  const auto& tags = layout == engine::Layout::planar ? planar : last;
  return {tensor.shape, type_of(tensor), tags.at(tensor.shape.size() - 1)};
}

dnnl::primitive_attr attributes(engine::Activation fused) {
  dnnl::post_ops after;
  for (const Eltwise& step : eltwise_steps(fused)) {
    after.append_eltwise(step.algorithm, step.alpha, step.beta);
  }
  dnnl::primitive_attr result;
  result.set_fpmath_mode(dnnl::fpmath_mode::strict);
  result.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  result.set_post_ops(after);
  return result;
}

Argument::Argument(int kind, const Tensor& tensor) : id(kind), locate(locator_of(tensor)) {}

Locator Sequence::temporary(const Descriptor& descriptor) {
  const uint64_t offset = kernel_.workspace_bytes;
  kernel_.workspace_bytes += engine::aligned(descriptor.get_size());
  return [offset](const Frame& frame) { return frame.workspace(offset); };
}

Sequence::Run Sequence::bind(const dnnl::primitive_desc_base& description,
                             std::vector<Argument> arguments) {
  std::erase_if(arguments, [](const Argument& argument) { return !argument.locate; });
  if (const Descriptor scratch = description.scratchpad_desc(); scratch.get_size() > 0) {
    arguments.emplace_back(DNNL_ARG_SCRATCHPAD, temporary(scratch));
  }
  std::vector<dnnl::memory> memories;
  std::vector<dnnl_exec_arg_t> bound;
  for (const Argument& argument : arguments) {
    memories.emplace_back(description.query_md(dnnl::query::exec_arg_md, argument.id), cpu_engine(),
                          static_cast<void*>(DNNL_MEMORY_NONE));
    bound.push_back({argument.id, memories.back().get()});
  }
  return [primitive = dnnl::primitive(description.get()), stream = dnnl::stream(cpu_engine()),
          arguments, memories, bound](const Frame& frame) {
    for (size_t i = 0; i < memories.size(); ++i) {
      check(dnnl_memory_set_data_handle(memories[i].get(), arguments[i].locate(frame)),
            "setting an address");
    }
    check(dnnl_primitive_execute(primitive.get(), stream.get(), static_cast<int>(bound.size()),
                                 bound.data()),
          "running a primitive");
  };
}

void Sequence::add(const dnnl::primitive_desc_base& description,
                   const std::vector<Argument>& arguments) {
  if (kernel_.implementation.empty()) {
    const std::string name = description.impl_info_str();
    kernel_.implementation = "oneDNN " + name;
    if (name.starts_with("ref")) {
      kernel_.warning = "oneDNN has only its slow reference kernel (" + name + ") for this layer";
    }
  }
  runs_.push_back(bind(description, arguments));
}

Sequence::Run Sequence::bind_reorder(const Descriptor& from, const Locator& source,
                                     const Descriptor& to, const Locator& target) {
  return bind(dnnl::reorder::primitive_desc(cpu_engine(), from, cpu_engine(), to, attributes()),
              {{DNNL_ARG_FROM, source}, {DNNL_ARG_TO, target}});
}

void Sequence::add_reorder(const Descriptor& from, const Locator& source, const Descriptor& to,
                           const Tensor& target) {
  runs_.push_back(bind_reorder(from, source, to, locator_of(target)));
}

Locator Sequence::reordered_weights(const Tensor& w, const Descriptor& stored,
                                    const Descriptor& wanted) {
  if (wanted == stored) {
    return locator_of(w);
  }
  Locator target = w.constant ? [](const Frame& frame) { return frame.cache; } : temporary(wanted);
  const uint64_t workspace_before = kernel_.workspace_bytes;
  Run reorder = bind_reorder(stored, locator_of(w), wanted, target);
  if (w.constant) {
    kernel_.cache_bytes = wanted.get_size();
    kernel_.refresh = std::move(reorder);
    Run back = w.replaceable ? bind_reorder(wanted, target, stored, locator_of(w)) : Run();
    if (kernel_.workspace_bytes == workspace_before) {
      kernel_.cached = w;
      kernel_.restore = std::move(back);
    }
  } else {
    runs_.push_back(std::move(reorder));
  }
  return target;
}

Kernel Sequence::finish(engine::Activation fused) const {
  Kernel kernel = kernel_;
  kernel.implementation += engine::suffix_of(fused);
  kernel.run = [runs = runs_](const Frame& frame) {
    for (const Run& run : runs) {
      run(frame);
    }
  };
  return kernel;
}

Kernel translating(const std::function<Kernel()>& build) {
  try {
    return build();
  } catch (const dnnl::error& error) {
    throw translated(error.status, error.what());
  }
}

}  // namespace cpu
