// The memory of one batch: all fields in one block, so that one copy uploads it.
#pragma once

#include <plugbench/dataset.hpp>
#include <vector>

#include "core/loader/device.hpp"
#include "core/loader/stage_clock.hpp"

namespace plugbench {

struct BatchLayout {
  struct Field {
    PbType type;
    pb::Shape shape;  // with the batch
    uint64_t offset;
  };

  BatchLayout(const pb::DatasetInfo& data, int64_t batch_size);

  std::vector<Field> fields;
  uint64_t bytes = 0;
};

struct Batch {
  // `kind` is PB_MEMORY_*. The layout must outlive the batch.
  Batch(const BatchLayout& layout, const Device& device, int32_t kind);

  Handle memory;
  std::vector<PbTensor> fields;
  // For each row, in a batch that the host fills; groups only for evaluation.
  std::vector<int64_t> samples;
  std::vector<int64_t> groups;
  StageClock stages;  // of the load that filled it
};

}  // namespace plugbench
