// Says what a model reads, where that depends on its options; abi/inputs.h has the rules.
//
//   std::vector<pb::Field> list(const pb::Options&, int32_t phase);
//   pb::network<describe>("mine", "what it is").offers(pb::inputs<list>())
#pragma once

#include <plugbench/abi/inputs.h>

#include <plugbench/dataset.hpp>

namespace pb {

template <std::vector<Field> (*List)(const Options&, int32_t)>
PbInterface inputs() {
  static const PbInputsInterface table{
      PB_INPUTS_INTERFACE_SIZE,
      [](const PbValues* options, int32_t phase, void* host, PbAddField add, const PbError* error) {
        return guard(error, [&] {
          const PackedDatasetInfo packed({1, List(Options(options), phase)});
          for (int64_t i = 0; i < packed.get()->field_count; ++i) {
            add(host, packed.get()->fields[i]);
          }
        });
      }};
  return {PB_INPUTS_ID, &table};
}

}  // namespace pb
