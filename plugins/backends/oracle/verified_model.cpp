#include "plugins/backends/oracle/verified_model.hpp"

#include <format>

#include "plugins/backends/device/allocation.hpp"
#include "plugins/backends/oracle/checks.hpp"
#include "plugins/backends/oracle/custom_layer.hpp"
#include "plugins/backends/oracle/descent.hpp"
#include "plugins/backends/oracle/random_operands.hpp"
#include "plugins/backends/passes/passes.hpp"

namespace oracle {
namespace {

// The layers that give the outputs named "errors.*", which the host reads as counts of wrong steps
// and requires to be 0.
std::set<std::string> error_counters(const engine::Graph& graph) {
  const auto is_weight = [&](engine::Value value) {
    return value && graph.producer(value).is("parameter");
  };
  std::set<std::string> names;
  for (const engine::Node& output : graph.nodes) {
    if (!output.is("output") || !output.layer.starts_with("errors.")) {
      continue;
    }
    const engine::Node& node = graph.producer(output.inputs[0]);
    if (node.custom && node.op->macs(graph.call_of(node, {})) == 0 &&
        std::ranges::none_of(node.inputs, is_weight)) {
      names.insert(node.layer);
    }
  }
  return names;
}

// No replica sees the others' gradients, so they average values that each can work out.
void check_averaging(Audit& audit) {
  constexpr int64_t count = 1001;
  constexpr uint64_t bytes = count * sizeof(float);
  const PbContext& context = *audit.request.context;
  const auto values_of = [](int32_t replica) {
    return uniform_values(count, 1, 2, pb::Random(replica));
  };
  const engine::Allocation memory = allocate(audit.device, bytes);
  Floats found = values_of(context.replica);
  audit.device.copy_in(memory.get(), found.data(), bytes);
  const PbReplicas& replicas = *audit.request.replicas;
  pb::call(replicas.begin_average, replicas.self, reinterpret_cast<float*>(memory.get()), count);
  pb::call(replicas.end_average, replicas.self);
  audit.device.copy_out(found.data(), memory.get(), bytes);

  std::vector<Sum> means(count);
  for (int32_t replica = 0; replica < context.replica_count; ++replica) {
    const Floats values = values_of(replica);
    for (int64_t i = 0; i < count; ++i) {
      means[i].add(double{values[i]} / context.replica_count);
    }
  }
  for (int64_t i = 0; i < count; ++i) {
    if (!(std::abs(found[i] - means[i].value) <= means[i].in_fp32().tolerance)) {
      throw pb::Error(
          std::format("the average over the replicas gave {:.7g}, where fp64 gives {:.7g}",
                      found[i], means[i].value),
          PB_WRONG);
    }
  }
}

}  // namespace

void VerifiedModel::verify(const PbStep& step, const pb::Report& report) {
  Audit audit{
      device_, request_,
      Precision(request_.context->precision, (request_.flags & PB_MODEL_FAST_ALGORITHMS) != 0)};
  const Origin origin{network_, request_, formats()};
  const bool trains = step.phase == PB_PHASE_TRAIN;
  const UpdateOracle oracle = trains && request_.optimizer_table != nullptr
                                  ? update_oracle_of(request_)
                                  : UpdateOracle::formula;
  const std::set<std::string> counter_names =
      trains ? std::set<std::string>{} : error_counters(graph());
  std::vector<CheckedCall> standard;
  std::map<const engine::Step*, size_t> standard_places;
  std::set<const engine::Step*> seen;
  std::map<size_t, LayerCheck> layers;
  std::vector<KernelCall> counters;
  std::vector<KernelCall> unknown_updates;

  check_stored_weights();
  step_through(step, [&](const engine::Step& each, const engine::Kernel& kernel,
                         const engine::Frame& frame) {
    const KernelCall call{&each, &kernel, frame};
    Inspection inspection(audit, kernel, frame);
    // A kernel of decoding comes twice: with the fewest keys, and with the most.
    const bool is_new = seen.insert(&each).second;
    if (std::holds_alternative<engine::LayerCall>(each.subject)) {
      // It is checked on copies of its operands, which know nothing of the rounds.
      if (is_new && counter_names.contains(each.layer)) {
        counters.push_back(call);
      } else if (is_new) {
        layers.try_emplace(call.layer().ordinal, audit, origin).first->second.watch(call);
      }
      kernel.run(frame);
    } else if (each.pass == engine::Pass::exchange) {
      kernel.run(frame);
    } else if (oracle != UpdateOracle::formula && update_in(each) != nullptr) {
      oracle == UpdateOracle::its_own ? inspect(each, inspection) : kernel.run(frame);
      unknown_updates.push_back(call);
    } else {
      inspect(each, inspection);
      if (is_new) {
        standard_places[&each] = standard.size();
        standard.push_back({call});
      }
      standard[standard_places[&each]].unproven.merge(inspection.evidence.weak(audit.precision));
    }
  });
  if (trains && request_.replicas != nullptr) {
    check_averaging(audit);
  }

  const bool by_layer = pb::Options(request_.options).has("verify.by_layer");
  int64_t checked = 0;
  // `pass` is empty where the whole layer is meant.
  const auto conclude = [&](const std::string& layer, const std::string& pass, int64_t kernels,
                            const std::string& lack) {
    if (lack.empty()) {
      checked += kernels;
      return;
    }
    const std::string note = "layer '" + layer + (pass.empty() ? "'" : "', " + pass) + ": " + lack;
    report.note(note);
    if (by_layer && pass.empty()) {
      report.property(layer, note);
    }
  };
  for (auto& [ordinal, layer] : layers) {
    conclude(layer.name(), "", layer.kernels(), layer.conclude());
  }
  std::set<void*> fields;
  for (int64_t i = 0; i < request_.data->field_count; ++i) {
    fields.insert(step.fields[i].data);
  }
  check_on_random_operands(standard, fields, audit);
  check_last_keys(standard, fields, audit);
  for (const CheckedCall& call : standard) {
    // The count is of the kernels that were timed.
    conclude(call.step->layer, name_of(call.step->pass),
             call.step->pass == engine::Pass::prepare ? 0 : 1,
             call.unproven.empty() ? "" : blindness_text(call.unproven));
  }
  for (const KernelCall& call : counters) {
    conclude(call.step->layer, "", 1,
             objects_to_random_inputs(call, fields, audit)
                 ? ""
                 : "it counts wrong steps, but finds nothing wrong with random inputs");
  }
  // The network that was timed is then not the one that its author described.
  for (const std::string& name : engine::unused_layers(graph())) {
    conclude(name, "", 0, "it leads to no loss and no output, so it never ran");
  }
  if (!unknown_updates.empty()) {
    require_descent(unknown_updates, audit);
    report.note("optimizer '" + update_in(*unknown_updates.front().step)->optimizer_name +
                "': plugbench knows the rules of sgd and adam alone, so nothing independent says "
                "what its updates must be");
  }

  report.metric("checked_kernels", static_cast<double>(checked));
  report.metric("closest_call", audit.closest_call);
  if (audit.miscounted_layers > 0) {
    report.metric("miscounted_layers", static_cast<double>(audit.miscounted_layers));
  }
}

}  // namespace oracle
