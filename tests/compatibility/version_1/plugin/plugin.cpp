// A plugin as somebody wrote it for version 1. It is one source, since it is compiled many times.
#include "dataset.hpp"
#include "model.hpp"
#include "network.hpp"
#include "optimizer.hpp"

namespace {

// A host leaves alone the kinds and interfaces that it does not know.
constexpr uint64_t unknown_table = sizeof(uint64_t);

}  // namespace

PB_PLUGIN("frozen", "1.0", frozen::network("every_op_1d", {2, 7}),
          frozen::network("every_op_2d", {2, 5, 7}), frozen::network("every_op_3d", {1, 3, 5, 5}),
          pb::network<frozen::classifier>("classifier", "one dense layer")
              .option(pb::integer("classes", "by default the dataset's").at_least(1))
              .usual_input({4}, 2)
              .defaults("{batch_size: 4, dataset: pictures, optimizer: normed}"),
          frozen::regression(), frozen::pictures(),
          frozen::normed().offers({"unheard_of/1", &unknown_table}),
          pb::Component("unheard_of", "stranger", "of no known kind"))
