// A CudaDevice's streams and events, as the host's loader and clock use them.
#pragma once

#include <plugbench/draft/backend.h>

namespace gpu {

const PbQueues& queue_table();

}  // namespace gpu
