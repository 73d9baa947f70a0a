// Writes a dataset as a class; abi/dataset.h says what each part must do.
//
//   class Mine {
//    public:
//     explicit Mine(const pb::DatasetRequest&);
//     pb::DatasetInfo info() const;
//     void fill(const pb::Context&, const pb::Fill&) const;  // from several threads at once
//     // Optional:
//     static bool has_test_split(const pb::Options&);
//     void generate(const pb::Context&, const pb::Fill&) const;  // on each of pb::compiled_devices
//     void report(const pb::Report&) const;
//   };
#pragma once

#include <plugbench/abi/dataset.h>

#include <plugbench/context.hpp>
#include <plugbench/detail/detect.hpp>
#include <plugbench/detail/published.hpp>
#include <plugbench/growable.hpp>
#include <plugbench/launch.hpp>
#include <plugbench/options.hpp>
#include <plugbench/plugin.hpp>
#include <plugbench/report.hpp>

namespace pb {

struct Field {
  std::string name;
  PbType type = float32;
  Shape shape;  // without the batch
  int64_t classes = 0;
  double scale = 1;
};

// One int64 label for each sample.
inline Field labels(std::string name, int64_t classes) {
  return {std::move(name), int64, {}, classes, 1};
}

struct DatasetInfo {
  int64_t length = 0;
  std::vector<Field> fields;
  uint64_t flags = 0;  // PB_DATASET_*
};

inline Field unpack(const PbField& raw) {
  return {raw.name, raw.type, Shape(raw.shape, raw.shape + raw.rank), raw.classes,
          raw.scale == 0 ? 1 : raw.scale};
}

inline DatasetInfo unpack(const PbDatasetInfo& raw) {
  DatasetInfo info{raw.length, {}, raw.flags};
  for (int64_t i = 0; i < raw.field_count; ++i) {
    info.fields.push_back(unpack(*raw.fields[i]));
  }
  return info;
}

// A DatasetInfo in the form that crosses the ABI.
class PackedDatasetInfo {
 public:
  explicit PackedDatasetInfo(const DatasetInfo& info) {
    for (const Field& field : info.fields) {
      fields_.add({PB_FIELD_SIZE, fields_.keep(field.name), field.type,
                   static_cast<int32_t>(field.shape.size()), fields_.keep(field.shape),
                   field.classes, field.scale});
    }
    raw_ = {PB_DATASET_INFO_SIZE, info.length, info.flags, fields_.count(), fields_.items()};
  }
  [[nodiscard]] const PbDatasetInfo* get() const { return &raw_; }

 private:
  detail::Published<PbField> fields_;
  PbDatasetInfo raw_{};
};

struct DatasetRequest {
  Options options;
  int32_t split = PB_SPLIT_TRAIN;
  PbDevice device{PB_DEVICE_CPU, 0};
  uint64_t seed = 0;
  int64_t batch_size = 1;
  Shape usual_shape;
  int64_t usual_classes = 0;
  std::vector<Field> usual_fields;  // empty unless the model says what it reads

  // Null if the model does not name it.
  [[nodiscard]] const Field* usual_field(const std::string& name) const {
    for (const Field& field : usual_fields) {
      if (field.name == name) {
        return &field;
      }
    }
    return nullptr;
  }
};

inline DatasetRequest unpack(const PbDatasetRequest& written) {
  const PbDatasetRequest raw = copy_of(&written);
  DatasetRequest request{
      Options(raw.options), raw.split,
      raw.device,           raw.seed,
      raw.batch_size,       Shape(raw.usual_shape, raw.usual_shape + raw.usual_rank),
      raw.usual_classes,    {}};
  for (int64_t i = 0; i < raw.usual_field_count; ++i) {
    request.usual_fields.push_back(unpack(*raw.usual_fields[i]));
  }
  return request;
}

class Fill {
 public:
  explicit Fill(const PbFill* raw) : raw_(raw) {}

  [[nodiscard]] int64_t rows() const { return raw_->rows; }
  // In `fill` only.
  [[nodiscard]] int64_t sample(int64_t row) const { return raw_->samples[row]; }
  // In `generate` only, where row r is sample (first_sample() + r) modulo the length.
  [[nodiscard]] int64_t first_sample() const { return raw_->first_sample; }
  [[nodiscard]] int64_t epoch() const { return raw_->epoch; }
  [[nodiscard]] int64_t batch() const { return raw_->batch; }
  [[nodiscard]] Tensor field(int index) const { return Tensor(raw_->fields[index]); }
  void set_group(int64_t row, int64_t group) const {
    if (raw_->groups != nullptr) {
      raw_->groups[row] = group;
    }
  }
  void begin_stage(const char* name) const { raw_->begin_stage(raw_->host, name); }

 private:
  const PbFill* raw_;
};

namespace detail {

template <class T>
using TestSplitMember = decltype(&T::has_test_split);
template <class T>
using GenerateMember = decltype(&T::generate);

template <class T>
struct DatasetAdapter {
  explicit DatasetAdapter(const DatasetRequest& request) : dataset(request), info(dataset.info()) {}
  static const T& of(void* self) { return static_cast<DatasetAdapter*>(self)->dataset; }

  static PbDatasetInterface table() {
    PbDatasetInterface result{};
    result.size = PB_DATASET_INTERFACE_SIZE;
    result.open = [](const PbDatasetRequest* raw, void** self, const PbError* error) {
      return guard(error, [&] { *self = new DatasetAdapter(unpack(*raw)); });
    };
    result.close = [](void* self) { delete static_cast<DatasetAdapter*>(self); };
    result.info = [](void* self) { return static_cast<DatasetAdapter*>(self)->info.get(); };
    result.fill = [](void* self, const Context* context, const PbFill* fill, const PbError* error) {
      return guard(error, [&] { of(self).fill(*context, Fill(fill)); });
    };
    if constexpr (has<TestSplitMember, T>) {
      result.has_test_split = [](const PbValues* options) noexcept -> int32_t {
        try {
          return T::has_test_split(Options(options)) ? 1 : 0;
        } catch (...) {
          return 1;  // so that `open` is called, and gives the reason
        }
      };
    }
    if constexpr (has<GenerateMember, T>) {
      result.device_types = compiled_devices;
      result.generate = [](void* self, const Context* context, const PbFill* fill,
                           const PbError* error) {
        return guard(error, [&] { of(self).generate(*context, Fill(fill)); });
      };
    }
    if constexpr (has<ReportMember, T>) {
      result.report = [](void* self, const PbReport* report, const PbError* error) {
        return guard(error, [&] { of(self).report(Report(report)); });
      };
    }
    return result;
  }

  T dataset;
  PackedDatasetInfo info;
};

}  // namespace detail

template <class T>
Component dataset(const char* name, const char* summary) {
  static const PbDatasetInterface table = detail::DatasetAdapter<T>::table();
  return Component(PB_KIND_DATASET, name, summary).offers({PB_DATASET_ID, &table});
}

}  // namespace pb
