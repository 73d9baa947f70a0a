/* Every header of the ABI compiles as strict C99, and a tensor has DLTensor's layout. */
#include <plugbench/abi/downloads.h>
#include <plugbench/abi/evaluator.h>
#include <plugbench/abi/files.h>
#include <plugbench/abi/inputs.h>
#include <plugbench/abi/layer.h>
#include <plugbench/abi/plugin.h>
#include <plugbench/draft/backend.h>

typedef char TensorIsDlpack[sizeof(PbTensor) == 48 && offsetof(PbTensor, shape) == 24 ? 1 : -1];

typedef char DownloadKeepsItsOffsets[offsetof(PbDownload, name) == 8 &&
                                             offsetof(PbDownload, bytes) == 16 &&
                                             offsetof(PbDownload, sha256) == 24
                                         ? 1
                                         : -1];
typedef char DownloadsKeepTheirOffsets[offsetof(PbDownloadsInterface, address) == 8 &&
                                               offsetof(PbDownloadsInterface, file_count) == 16 &&
                                               offsetof(PbDownloadsInterface, files) == 24
                                           ? 1
                                           : -1];
