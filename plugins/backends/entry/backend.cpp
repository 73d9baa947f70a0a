#include "plugins/backends/entry/backend.hpp"

#include "plugins/backends/oracle/verified_model.hpp"
#include "plugins/backends/runtime/device_checks.hpp"
#include "plugins/backends/runtime/roof.hpp"

namespace engine {
namespace {

using Adapter = pb::ModelAdapter<oracle::VerifiedModel>;

Device& of(void* device) {
  return *static_cast<Device*>(device);
}

PbStatus tune(void* device, const PbNetworkInterface* network, const PbModelRequest* request,
              const PbReport* report, const PbError* error) {
  return pb::guard(error, [&] {
    Choices choices{{}, true};
    const CompiledModel model(*request, of(device), *network, choices);
    for (const auto& [key, choice] : choices.made) {
      pb::Report(report).property(key, choice);
    }
  });
}

PbStatus compile(void* device, const PbNetworkInterface* network, const PbModelRequest* request,
                 const PbValues* tuned, void** model, const PbError* error) {
  return pb::guard(error, [&] {
    const pb::Options given(tuned);
    Choices choices;
    for (const auto& entry : given.all()) {
      choices.made[entry.first] = given.text(entry.first);
    }
    *model = new Adapter(*request, of(device), *network, choices);
  });
}

void add_soak_slots(PbBackendInterface& table) {
  table.count_checksums = [](void* model) -> int64_t {
    return std::ssize(Adapter::of(model).checksums().entries());
  };
  table.name_checksum = [](void* model, int64_t index) {
    return Adapter::of(model).checksums().entries()[index].name.c_str();
  };
  table.fetch_checksums = [](void* model, uint64_t* sums, const PbError* error) {
    return pb::guard(error, [&] { Adapter::of(model).fetch_checksums(sums); });
  };
  table.find_unsteady_kernel = [](void* model, const PbStep* step, const PbReport* report,
                                  const PbError* error) {
    return pb::guard(error,
                     [&] { Adapter::of(model).find_unsteady_kernel(*step, pb::Report(report)); });
  };
}

}  // namespace

const PbDeviceChecks& device_checks() {
  static const PbDeviceChecks table{
      sizeof(table),
      [](void* device, int32_t precision, double seconds, double* rate, const PbError* error) {
        return pb::guard(error, [&] { *rate = check_products(of(device), precision, seconds); });
      },
      [](void* device, double seconds, double* rate, const PbError* error) {
        return pb::guard(error, [&] { *rate = check_bandwidth(of(device), seconds); });
      },
      [](void* device, double share, double seconds, uint64_t* bytes, const PbError* error) {
        return pb::guard(error, [&] { *bytes = check_memory(of(device), share, seconds); });
      }};
  return table;
}

PbBackendInterface device_table(bool tunes) {
  static const PbModelInterface model_table = Adapter::table();
  PbBackendInterface table{};
  table.size = sizeof(table);
  table.close = [](void* device) { delete &of(device); };
  table.context = [](void* device) { return &of(device).context(); };
  table.available_bytes = [](void* device, uint64_t* bytes, const PbError* error) {
    return pb::guard(error, [&] { *bytes = of(device).available_bytes(); });
  };
  table.peak_bytes = [](void* device) { return of(device).peak_bytes(); };
  table.allocate = [](void* device, int32_t memory, uint64_t bytes, void** address,
                      const PbError* error) {
    return pb::guard(error, [&] { *address = of(device).allocate(memory, bytes); });
  };
  table.release = [](void* device, int32_t memory, void* address) {
    of(device).release(memory, address);
  };
  table.measure_roof = [](void* device, int32_t precision, double* flops_per_second,
                          double* bytes_per_second, const PbError* error) {
    return pb::guard(error, [&] {
      *flops_per_second = measure_flops(of(device), precision);
      *bytes_per_second = measure_bandwidth(of(device));
    });
  };
  table.measure_read_bandwidth = [](void* device, double* bytes_per_second, const PbError* error) {
    return pb::guard(error, [&] { *bytes_per_second = measure_read_bandwidth(of(device)); });
  };
  table.read_counters = [](void* device, const PbReport* report, const PbError* error) {
    return pb::guard(error, [&] { of(device).read_counters(pb::Report(report)); });
  };
  table.read_sensors = [](void* device, const PbReport* report, const PbError* error) {
    return pb::guard(error, [&] { of(device).read_sensors(pb::Report(report)); });
  };
  add_soak_slots(table);
  table.measure_storage_loss = [](void* model, const PbStep* step, const PbWeightReader* loaded,
                                  const PbReport* report, const PbError* error) {
    return pb::guard(
        error, [&] { Adapter::of(model).measure_storage_loss(*step, loaded, pb::Report(report)); });
  };
  table.tune = tunes ? tune : nullptr;
  table.compile = compile;
  table.model_table = &model_table;
  return table;
}

}  // namespace engine
