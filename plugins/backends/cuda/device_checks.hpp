// What `plugbench health` asks of a GPU, beyond what it asks of any device.
#pragma once

#include <plugbench/draft/device_checks.h>

namespace gpu {

// `general` has the slots that are the same on every device.
PbDeviceChecks with_gpu_checks(PbDeviceChecks general);

}  // namespace gpu
