/* Every header of the ABI compiles as strict C99, and a tensor has DLTensor's layout. */
#include <plugbench/abi/evaluator.h>
#include <plugbench/abi/layer.h>
#include <plugbench/abi/plugin.h>
#include <plugbench/draft/backend.h>

typedef char TensorIsDlpack[sizeof(PbTensor) == 48 && offsetof(PbTensor, shape) == 24 ? 1 : -1];
