#include "core/host/evaluation/value_checks.hpp"

#include <format>
#include <numeric>
#include <plugbench/context.hpp>

#include "core/base/numeric/not_finite.hpp"
#include "core/base/system/time/stopwatch.hpp"
#include "core/host/components/splits.hpp"

namespace plugbench {
namespace {

constexpr int64_t samples_to_load = 6;

// A hash of all the fields of the sample at this place of `samples_to_load`, which are spread over
// the first `length`. What the dataset leaves unwritten depends on `marked`.
size_t hash_sample(const Dataset& data, const Case& config, int64_t length, int64_t place,
                   bool marked) {
  constexpr uint64_t most_bytes = uint64_t{256} << 20U;  // nothing has yet made sure that more fit
  const BatchLayout layout(data.info(), 1);
  if (layout.bytes > most_bytes) {
    throw pb::Error("its samples are too large to check");
  }
  Batch batch(layout);
  for (size_t field = 0; marked && field < batch.fields.size(); ++field) {
    const pb::Tensor tensor(batch.fields[field]);
    if (const int64_t classes = data.info().fields[field].classes; classes > 0) {
      std::fill_n(tensor.data<int64_t>(), tensor.count(), classes - 1);
    } else {
      std::memset(batch.fields[field].data, '*', tensor.count() * pb::size_of(tensor.type()));
    }
  }
  PbContext context = pb::serial_context();
  context.phase = dataset_phase(config.phase);
  context.precision = config.precision;
  context.seed = config.seed;
  batch.samples = {length * place / samples_to_load};
  PbFill request = batch.request({length}, batch.samples[0]);
  request.batch = place;
  data.fill(context, request);
  return std::hash<std::string_view>()(
      {static_cast<const char*>(batch.memory.get()), layout.bytes});
}

std::optional<std::string> find_fault(const Splits& splits, const Case& config) {
  const bool trains = config.phase == PB_PHASE_TRAIN;
  const auto data = splits.open(trains ? PB_SPLIT_TRAIN : PB_SPLIT_TEST);
  const int64_t length = std::min(data->info().length, INT64_MAX / samples_to_load);
  std::vector<size_t> hashes;
  for (int64_t place = 0; place < samples_to_load; ++place) {
    hashes.push_back(hash_sample(*data, config, length, place, false));
    if (hashes.back() != hash_sample(*data, config, length, place, true)) {
      return "a sample changes when it is loaded again, or has values that are never written";
    }
  }
  if (length < samples_to_load) {
    return std::nullopt;
  }
  if (std::ranges::count(hashes, hashes.front()) == samples_to_load) {
    return "every sample that was looked at is the same";
  }
  if (!trains || !config.measure.evaluate || !splits.has_test()) {
    return std::nullopt;
  }
  const auto test = splits.open(PB_SPLIT_TEST);
  const int64_t shared_length = std::min(length, test->info().length);
  for (int64_t place = 0; place < samples_to_load; ++place) {
    if (hash_sample(*test, config, shared_length, place, false) !=
        hash_sample(*data, config, shared_length, place, false)) {
      return std::nullopt;
    }
  }
  return "its test split holds the training split's samples";
}

}  // namespace

std::optional<std::string> check_samples(const Components& components, const Case& config) {
  try {
    const auto fault = find_fault(Splits(components, config, {PB_DEVICE_CPU, 0}), config);
    return fault ? std::optional(components.dataset.name + ": " + *fault) : std::nullopt;
  } catch (const pb::Error&) {
    return std::nullopt;  // the case itself fails on whatever it really needs
  }
}

std::optional<std::string> find_bad_sample(const Dataset& data, const Batch& batch, size_t field) {
  const pb::Tensor values(batch.fields[field]);
  if (const std::optional<NotFinite> bad = first_not_finite(values)) {
    return std::format("sample {} has {} in the field '{}', at element {}",
                       batch.samples[bad->index / values.row_count()],
                       bad->is_nan ? "NaN" : "an infinite value", data.info().fields[field].name,
                       bad->index % values.row_count());
  }
  return std::nullopt;
}

std::optional<std::string> find_bad_sample(const DataLoader& loader, int64_t last,
                                           Heartbeat& heartbeat) {
  constexpr double longest_seconds = 10;
  const SampleOrder& order = loader.order;
  const BatchLayout layout(loader.dataset.info(), order.batch_size);
  Batch batch(layout);
  batch.samples.resize(static_cast<size_t>(order.batch_size));
  const int64_t first = std::max<int64_t>(0, order.epoch(last) - 1) * order.batches_per_epoch();
  const Stopwatch stopwatch;
  for (int64_t number = last; number >= first && stopwatch.seconds() < longest_seconds; --number) {
    order.list(number, batch.samples);
    loader.dataset.fill(loader.fill_context, batch.request(order, number));
    heartbeat.advance();
    for (size_t field = 0; field < batch.fields.size(); ++field) {
      if (auto sample = find_bad_sample(loader.dataset, batch, field)) {
        return sample;
      }
    }
  }
  return std::nullopt;
}

void check_trained_weights(const Model& model) {
  for (size_t i = 0; i < model.info().weights.size(); ++i) {
    if (std::ranges::any_of(model.read(PB_READ_WEIGHT, i), [](float x) { return std::isnan(x); })) {
      throw pb::Error(model.name() + ": the weight '" + model.info().weights[i].name +
                          "' holds NaN after the steps; lower the learning rate",
                      PB_DIVERGED);
    }
  }
}

Metrics read_self_checks(const Model& model) {
  constexpr std::string_view prefix = "errors.";
  Metrics counts;
  for (size_t index = 0; index < model.info().outputs.size(); ++index) {
    if (const std::string& output = model.info().outputs[index].name; output.starts_with(prefix)) {
      model.require_read();
      const std::vector<float> values = model.read(PB_READ_OUTPUT, index);
      const std::string name = output.substr(prefix.size());
      counts[name] = std::accumulate(values.begin(), values.end(), 0.0);
      if (counts[name] != 0) {
        throw pb::Error(std::format(
            "{}: its check of each step gives {} = {} and not 0, so the timing is void; suspect "
            "the dataset, the back end or the device",
            model.name(), name, counts[name]));
      }
    }
  }
  return counts;
}

}  // namespace plugbench
