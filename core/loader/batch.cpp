#include "core/loader/batch.hpp"

#include <cstddef>

#include "core/loader/bytes.hpp"

namespace plugbench {

BatchLayout::BatchLayout(const pb::DatasetInfo& data, int64_t batch_size) {
  constexpr uint64_t alignment = 256;
  for (const pb::Field& field : data.fields) {
    pb::Shape shape = field.shape;
    shape.insert(shape.begin(), batch_size);
    auto field_bytes = static_cast<uint64_t>(pb::size_of(field.type));
    for (const int64_t length : shape) {
      field_bytes = multiply_bytes(field_bytes, length);
    }
    fields.push_back({field.type, shape, bytes});
    bytes = add_bytes(bytes, field_bytes);
    bytes = add_bytes(bytes, (alignment - bytes % alignment) % alignment);
  }
}

Batch::Batch(const BatchLayout& layout, const Device& device, int32_t kind)
    : memory(device.allocate(kind, layout.bytes)) {
  const PbDevice place =
      kind == PB_MEMORY_DEVICE ? device.context().device : PbDevice{PB_DEVICE_CPU, 0};
  for (const BatchLayout::Field& field : layout.fields) {
    fields.push_back({static_cast<std::byte*>(memory.get()) + field.offset, place,
                      static_cast<int32_t>(field.shape.size()), field.type, field.shape.data(),
                      nullptr, 0});
  }
}

}  // namespace plugbench
