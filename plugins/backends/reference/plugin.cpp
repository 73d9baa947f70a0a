#include "plugins/backends/entry/backend.hpp"
#include "plugins/backends/reference/reference_device.hpp"

PB_PLUGIN("reference", "1.0",
          engine::backend<reference::ReferenceDevice>("reference",
                                                      "plain fp64 loops on one core: the oracle"))
