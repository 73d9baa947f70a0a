// The passes, in the order in which a model is compiled.
#pragma once

#include "plugins/backends/passes/lowering.hpp"

namespace engine {

using HasKernel = std::function<bool(const Graph&, const Node&)>;

// Whether the result is only another way to see the first input.
inline bool is_view(const Node& node) {
  return node.is("reshape") || node.is("transpose") || node.is("slice") || node.is("broadcast") ||
         node.is("stop_gradient");
}
// Whether a node depends on weights and constants alone, given the same of each node before it.
bool keeps_its_value(const Node& node, const std::vector<bool>& earlier);

// Gives each weight with a `storage` the ops of ops/stored.hpp. Throws pb::Unsupported for one that
// any other op reads.
Graph store_weights(Graph graph, const Formats& formats);
// No step computes a layer that leads to no loss, nor in inference to an output. So its weights
// count as not trained, though they are still loaded and saved, and a note names it.
Graph discount_dead_branches(Graph graph, int32_t phase);
// The layers with weights that lead to neither a loss nor an output.
std::vector<std::string> unused_layers(const Graph& graph);
// Only what the phase computes: the losses, or the outputs.
Graph select_phase(Graph graph, int32_t phase);
// For the whole batch, in the convolutions and matrix products that are in no dead branch.
double count_macs(const Graph& graph, int32_t phase, const Formats& formats);

// Computes now what depends on constants alone.
Graph fold_constants(Graph graph, const Formats& formats);
// Replaces norms, activations, attention and the like, where they are spelled out, by their own
// ops, and folds biases, scales and batch norms into the products before them.
Graph recognize(Graph graph, const Formats& formats, const HasKernel& has_kernel, bool training);
// Keeps in fp32 what is computed from a constant that is too large for 16 bits.
Graph widen_masks(Graph graph, const Formats& formats, const HasKernel& has_kernel);
// Expands the compound nodes that the device has no kernel for, with a note, and with `training`
// those that have no backward rule. Throws pb::Unsupported for a primitive that it lacks.
Graph expand_missing(Graph graph, const Formats& formats, const HasKernel& has_kernel,
                     bool training);
// Adds the backward pass, which ends in a node "weight_gradient" for each weight that it reaches.
Graph add_backward(Graph graph, const Formats& formats);
struct HeadBlocks {
  int64_t most_rows = INT64_MAX;
  int64_t column_multiple = 1;  // to which rows of logits are padded, if they are badly aligned
};
// add_backward, but a head whose logits for each position go only into a loss is taken with that
// loss and their gradients in blocks. Only one block's logits then exist.
Graph add_backward_in_blocks(Graph graph, const Formats& formats, HeadBlocks blocks);
// For inference: gives the pass `prepare` to what depends on weights and constants alone, as far as
// its results are worth their memory.
Graph mark_prepared(Graph graph);
// Folds activations, sums and pools into the kernels beside them, wherever the device has the
// kernel that results.
Graph fuse_epilogues(Graph graph, const HasKernel& has_kernel);
// Lets the backward pass compute large, cheap values again, so that they need not be kept.
Graph recompute_cheap_values(Graph graph);
// Joins elementwise functions into chains, each of which is one pass over memory.
Graph fuse_chains(Graph graph, const HasKernel& has_kernel);
// Drops the nodes that no loss, output or weight's gradient needs.
Graph drop_unneeded(Graph graph);
// The same, and the optional results that nothing reads. A backward pass may need those.
Graph prune(Graph graph);

// After lowering: adds each weight's update, or its exchange between replicas, as soon as its
// gradient is complete and no step still needs its old values.
Program add_updates(Program program, const Graph& graph, const PbModelRequest& request,
                    const Formats& formats, ModelTensors& tensors, const Device& device,
                    const Settings& settings);

}  // namespace engine
