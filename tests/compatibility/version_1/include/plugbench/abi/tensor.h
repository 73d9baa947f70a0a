/* Non-owning tensor views, laid out as DLPack's DLTensor. These structs never grow. */
#ifndef PLUGBENCH_ABI_TENSOR_H
#define PLUGBENCH_ABI_TENSOR_H

#include <plugbench/abi/base.h>

#define PB_DEVICE_CPU 1
#define PB_DEVICE_CUDA 2
/* The bit of a device type in a `device_types` mask. */
#define PB_DEVICE_BIT(type) (UINT64_C(1) << (type))

typedef struct PbDevice {
  int32_t type;
  int32_t index;
} PbDevice;

#define PB_TYPE_INT 0
#define PB_TYPE_UINT 1
#define PB_TYPE_FLOAT 2
#define PB_TYPE_BFLOAT 4

typedef struct PbType {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes; /* always 1 */
} PbType;

/* Dimensions are always in the logical order N, C, (D), H, W. */
typedef struct PbTensor {
  void* data; /* null for an operand that is absent */
  PbDevice device;
  int32_t rank;
  PbType type;
  const int64_t* shape;
  const int64_t* strides; /* in elements; null means row-major with no gaps */
  uint64_t byte_offset;   /* always 0 */
} PbTensor;

#endif
