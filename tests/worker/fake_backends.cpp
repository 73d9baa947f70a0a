#include "tests/loader/fake_backends.hpp"

#include <plugbench/plugin.hpp>

namespace {

pb::Component backend(const char* name, const PbBackendInterface* table) {
  return pb::Component(PB_KIND_BACKEND, name, "").offers({PB_BACKEND_ID, table});
}

const PbBackendInterface in_place = testing::fake_backend<false>();
const PbBackendInterface late = testing::fake_backend<true>();
const PbBackendInterface absent = [] {
  PbBackendInterface table = testing::fake_backend<true>();
  table.count_devices = [](int32_t* /*count*/, const PbError* error) {
    error->write(error->self, "there is no driver");
    return PB_UNSUPPORTED;
  };
  return table;
}();

}  // namespace

PB_PLUGIN("fake_backends", "1", backend("in_place", &in_place), backend("late", &late),
          backend("absent", &absent))
