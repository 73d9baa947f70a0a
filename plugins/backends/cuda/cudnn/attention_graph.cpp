// The engines match these graphs operation by operation, so an equivalent form may have no plan, or
// may compute the hidden half of a causal mask. cuDNN's own SDPA operation, as of 9.19, takes
// neither that mask nor a bias.
#include "plugins/backends/cuda/cudnn/attention_graph.hpp"

#include <cmath>

namespace gpu::cudnn {
namespace {

using Operand = OperationGraph::Value;

engine::Tensor with_tokens_last(const engine::Tensor& x) {
  const pb::Shape strides = x.strides();
  return x.viewed({x.shape[0], x.shape[1], x.shape[3], x.shape[2]},
                  {strides[0], strides[1], strides[3], strides[2]});
}

pb::Shape with_last(pb::Shape shape, int64_t length) {
  shape.back() = length;
  return shape;
}

// A key head of a product serves a run of the query heads.
Operand biased_scores(OperationGraph& graph, const engine::Attention& op, const Operand& q,
                      const Operand& keys, const Operand& scale) {
  const Operand products =
      graph.matmul(q, keys, graph.intermediate(with_last(q.shape, keys.shape[3])));
  const Operand scores = graph.apply(CUDNN_POINTWISE_MUL, {products, scale});
  return op.mask ? graph.apply(CUDNN_POINTWISE_ADD, {scores, graph.in_memory(op.mask)}) : scores;
}

Operand hide_later_keys(OperationGraph& graph, const Operand& scores) {
  const auto queries = static_cast<int32_t>(scores.shape[2]);
  const auto keys = static_cast<int32_t>(scores.shape[3]);
  Operand last_seen = graph.indices(scores, 2);
  const Operand key = graph.indices(scores, 3);
  if (keys != queries) {
    last_seen = graph.apply(CUDNN_POINTWISE_ADD, {last_seen, graph.scalar(keys)});
    last_seen = graph.apply(CUDNN_POINTWISE_SUB, {last_seen, graph.scalar(queries)});
  }
  const Operand is_seen = graph.apply(CUDNN_POINTWISE_CMP_GE, {last_seen, key},
                                      graph.intermediate(scores.shape, CUDNN_DATA_BOOLEAN));
  return graph.apply(CUDNN_POINTWISE_BINARY_SELECT, {scores, graph.scalar(-INFINITY), is_seen});
}

// result = terms^T x, summed over the query heads that share a key head.
void sum_over_queries(OperationGraph& graph, const Operand& terms, const Operand& x,
                      const engine::Tensor& result) {
  const Operand by_key = graph.transposed(terms, x.type);
  if (result.shape[1] == x.shape[1]) {
    graph.matmul(by_key, x, graph.in_memory(result));
    return;
  }
  const Operand by_head =
      graph.matmul(by_key, x, graph.intermediate(with_last(by_key.shape, x.shape[3]), x.type));
  graph.reduce(CUDNN_REDUCE_TENSOR_ADD, by_head, graph.in_memory(result));
}

}  // namespace

OperationGraph attention_graph(const engine::Attention& op) {
  OperationGraph graph;
  const Operand q = graph.in_memory(op.q);
  const Operand keys = graph.in_memory(with_tokens_last(op.k));
  Operand scores = biased_scores(graph, op, q, keys, graph.scalar(static_cast<float>(op.scale)));
  if (op.causal) {
    scores = hide_later_keys(graph, scores);
  }
  const pb::Shape rows = with_last(q.shape, 1);
  const Operand largest = graph.reduce(CUDNN_REDUCE_TENSOR_MAX, scores, graph.intermediate(rows));
  const Operand weights =
      graph.apply(CUDNN_POINTWISE_EXP, {graph.apply(CUDNN_POINTWISE_SUB, {scores, largest})});
  const Operand total = graph.reduce(CUDNN_REDUCE_TENSOR_ADD, weights, graph.intermediate(rows));
  const Operand logarithm = graph.apply(CUDNN_POINTWISE_LOG, {total});
  graph.apply(CUDNN_POINTWISE_ADD, {largest, logarithm},
              op.log_sums ? graph.in_memory(op.log_sums) : graph.intermediate(rows));
  const Operand shares =
      graph.apply(CUDNN_POINTWISE_DIV, {weights, total}, graph.intermediate(scores.shape, q.type));
  const Operand v = graph.in_memory(op.v);
  graph.matmul(shares, v, graph.in_memory(op.y));
  return graph;
}

OperationGraph attention_gradient_graph(const engine::AttentionBackward& op,
                                        const engine::Tensor& row_sums,
                                        const engine::Tensor& dq_sums) {
  const engine::Attention& forward = op.forward;
  OperationGraph graph;
  const Operand q = graph.in_memory(forward.q);
  const Operand keys = graph.in_memory(with_tokens_last(forward.k));
  const Operand values = graph.in_memory(with_tokens_last(forward.v));
  const Operand dy = graph.in_memory(op.dy);
  const Operand scale = graph.scalar(static_cast<float>(forward.scale));

  // The mean of each row of the shares' gradient, weighted by the shares. The factor of 1 is where
  // the engines expect the rate that dropout keeps.
  const Operand terms = graph.apply(CUDNN_POINTWISE_MUL, {dy, graph.in_memory(forward.y)});
  const Operand sums =
      graph.reduce(CUDNN_REDUCE_TENSOR_ADD, terms, graph.intermediate(row_sums.shape));
  const Operand one = graph.scalar(1.0F);
  const Operand means = graph.apply(CUDNN_POINTWISE_MUL, {sums, one}, graph.in_memory(row_sums));

  const Operand scores = biased_scores(graph, forward, q, keys, scale);
  Operand logarithms =
      graph.apply(CUDNN_POINTWISE_SUB, {scores, graph.in_memory(forward.log_sums)});
  if (forward.causal) {
    logarithms = hide_later_keys(graph, logarithms);
  }
  const Operand shares = graph.apply(CUDNN_POINTWISE_EXP, {logarithms});
  sum_over_queries(graph, shares, dy, op.dv);

  Operand gradient = graph.matmul(dy, values, graph.intermediate(shares.shape));
  gradient = graph.apply(CUDNN_POINTWISE_SUB, {gradient, means});
  gradient = graph.apply(CUDNN_POINTWISE_MUL, {gradient, shares});
  gradient = graph.apply(CUDNN_POINTWISE_MUL, {gradient, scale});
  sum_over_queries(graph, gradient, q, op.dk);
  const Operand k = graph.transposed(keys, keys.type);
  const Operand dq = graph.matmul(gradient, k, graph.in_memory(dq_sums));
  graph.apply(CUDNN_POINTWISE_IDENTITY, {dq}, graph.in_memory(op.dq));
  return graph;
}

}  // namespace gpu::cudnn
