// Makes a model of a function that describes a network.
#pragma once

#include <plugbench/accuracy.hpp>
#include <plugbench/graph.hpp>
#include <plugbench/plugin.hpp>

namespace pb {

// Its evaluator is Accuracy, unless `.offers(pb::evaluator<Another>())` follows.
template <void (*Describe)(Graph&, const Options&)>
Component network(const char* name, const char* summary) {
  static const PbNetworkInterface table{
      PB_NETWORK_INTERFACE_SIZE,
      [](const PbGraph* raw, const PbValues* options, const PbError* error) {
        return guard(error, [&] {
          Graph graph(raw);
          Describe(graph, Options(options));
        });
      }};
  return Component(PB_KIND_MODEL, name, summary)
      .offers({PB_NETWORK_ID, &table})
      .offers(evaluator<Accuracy>());
}

}  // namespace pb
