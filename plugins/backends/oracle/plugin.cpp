#include "plugins/backends/entry/backend.hpp"
#include "plugins/backends/oracle/reference_device.hpp"

PB_PLUGIN("reference", "1.0",
          engine::backend<oracle::ReferenceDevice>("reference",
                                                   "plain fp64 loops on one core: the oracle"))
