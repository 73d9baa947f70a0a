// The least size of each struct that the host reads through a plugin's own pointer: the size that
// it had in version 1. PB_X_SIZE would not do, since it grows with the struct, and would then turn
// away every older plugin. A field past this size is read only after PB_HAS.
#pragma once

#include <plugbench/abi/downloads.h>
#include <plugbench/abi/model.h>
#include <plugbench/abi/plugin.h>

namespace plugbench {

template <class Growable>
extern const uint64_t least_size;

template <>
inline constexpr uint64_t least_size<PbPlugin> = PB_SIZE_THROUGH(PbPlugin, components);
template <>
inline constexpr uint64_t least_size<PbComponent> = PB_SIZE_THROUGH(PbComponent, usual_classes);
template <>
inline constexpr uint64_t least_size<PbOption> = PB_SIZE_THROUGH(PbOption, choices);
template <>
inline constexpr uint64_t least_size<PbDownload> = PB_SIZE_THROUGH(PbDownload, sha256);
template <>
inline constexpr uint64_t least_size<PbDatasetInfo> = PB_SIZE_THROUGH(PbDatasetInfo, fields);
template <>
inline constexpr uint64_t least_size<PbField> = PB_SIZE_THROUGH(PbField, scale);
template <>
inline constexpr uint64_t least_size<PbModelInfo> = PB_SIZE_THROUGH(PbModelInfo, kernels);
template <>
inline constexpr uint64_t least_size<PbTensorInfo> = PB_SIZE_THROUGH(PbTensorInfo, flags);

}  // namespace plugbench
