// Writes an optimizer as a class; abi/optimizer.h says what each part must do, and update_rule.hpp
// runs its arithmetic on every device.
//
//   class Mine {
//    public:
//     explicit Mine(const pb::Options&);
//     int64_t state_count() const;
//     void update(const pb::Context&, const pb::Update&) const;
//     static constexpr uint64_t flags = PB_OPTIMIZER_ELEMENTWISE;  // optional
//   };
#pragma once

#include <plugbench/abi/optimizer.h>

#include <plugbench/detail/detect.hpp>
#include <plugbench/options.hpp>
#include <plugbench/plugin.hpp>
#include <plugbench/update_rule.hpp>

namespace pb {

template <class T>
Component optimizer(const char* name, const char* summary) {
  static const PbOptimizerInterface table{
      PB_OPTIMIZER_INTERFACE_SIZE,
      compiled_devices,
      detail::flags_of<T>(),
      [](const PbValues* options, void** self, const PbError* error) {
        return guard(error, [&] { *self = new T(Options(options)); });
      },
      [](void* self) { delete static_cast<T*>(self); },
      [](void* self) -> int64_t { return static_cast<const T*>(self)->state_count(); },
      [](void* self, const Context* context, const Update* update, const PbError* error) {
        return guard(error, [&] { static_cast<const T*>(self)->update(*context, *update); });
      }};
  return Component(PB_KIND_OPTIMIZER, name, summary).offers({PB_OPTIMIZER_ID, &table});
}

}  // namespace pb
