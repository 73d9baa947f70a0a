// Writes an evaluator as a class; abi/evaluator.h says what each part must do.
//
//   class Mine {
//    public:
//     explicit Mine(const pb::EvaluatorRequest&);  // throws pb::Unsupported to decline
//     void add(const pb::EvaluatorBatch&);
//     void finish(const pb::Report&);
//   };
#pragma once

#include <plugbench/abi/evaluator.h>

#include <plugbench/dataset.hpp>
#include <plugbench/model.hpp>

namespace pb {

struct EvaluatorRequest {
  Options options;
  DatasetInfo data;
  std::vector<TensorInfo> outputs;
};

using EvaluatorBatch = PbEvaluatorBatch;

template <class T>
PbInterface evaluator() {
  static const PbEvaluatorInterface table{
      PB_EVALUATOR_INTERFACE_SIZE,
      [](const PbEvaluatorRequest* raw, void** self, const PbError* error) {
        return guard(error, [&] {
          *self = new T(EvaluatorRequest{Options(raw->options), unpack(*raw->data),
                                         unpack(*raw->model).outputs});
        });
      },
      [](void* self) { delete static_cast<T*>(self); },
      [](void* self, const PbEvaluatorBatch* batch, const PbError* error) {
        return guard(error, [&] { static_cast<T*>(self)->add(*batch); });
      },
      [](void* self, const PbReport* report, const PbError* error) {
        return guard(error, [&] { static_cast<T*>(self)->finish(Report(report)); });
      }};
  return {PB_EVALUATOR_ID, &table};
}

}  // namespace pb
