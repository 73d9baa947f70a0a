// What `plugbench describe` shows of an ONNX file.
#pragma once

#include <plugbench/files.hpp>

#include "plugins/workloads/onnx/model_file.hpp"

namespace onnx_model {

pb::FileSummary summary_of(const ModelFile& file);

}  // namespace onnx_model
