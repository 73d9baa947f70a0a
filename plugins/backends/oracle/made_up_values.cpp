#include "plugins/backends/oracle/made_up_values.hpp"

namespace oracle {
namespace {

template <class Body>
void with_type(PbType type, const Body& body) {
  pb::dispatch<float, pb::Float16, pb::Bfloat16, double, uint8_t, int8_t, int32_t, int64_t>(type,
                                                                                            body);
}

}  // namespace

Floats uniform_values(int64_t count, double least, double most, const pb::Random& random) {
  Floats values(count);
  for (int64_t i = 0; i < count; ++i) {
    values[i] = static_cast<float>(least + (most - least) * random.uniform(i));
  }
  return values;
}

void round_to(PbType type, Floats& values) {
  with_type(type, [&]<class T>(T) {
    for (float& value : values) {
      value = static_cast<float>(T(value));
    }
  });
}

void fill_with(const Floats& period, const Tensor& tensor, const engine::Frame& frame,
               engine::Device& device) {
  with_type(tensor.type, [&]<class T>(T) {
    std::vector<T> piece;
    for_each_piece(tensor, period, [&](int64_t first, int64_t count) {
      while (std::ssize(piece) < count) {
        piece.push_back(T(period[piece.size() % period.size()]));
      }
      device.copy_in(frame.at<T>(tensor) + first, piece.data(), count * sizeof(T));
    });
  });
}

}  // namespace oracle
