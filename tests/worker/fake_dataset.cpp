#include "tests/loader/numbers.hpp"

namespace {

const PbDatasetInterface filled = testing::Numbers::table(false);
const PbDatasetInterface generated = testing::Numbers::table(true);

}  // namespace

PB_PLUGIN("fake_dataset", "1",
          pb::Component(PB_KIND_DATASET, "numbers", "").offers({PB_DATASET_ID, &filled}),
          pb::Component(PB_KIND_DATASET, "generated", "").offers({PB_DATASET_ID, &generated}))
