// The checks that every device shares, on a host whose memory has a bad bit.
#include <doctest/doctest.h>

#include <set>

#include "plugins/backends/host/host_device.hpp"
#include "plugins/backends/runtime/device_checks.hpp"

namespace {

class StuckBitDevice : public host::HostDevice {
 public:
  explicit StuckBitDevice(std::optional<uint64_t> stuck_at)
      : HostDevice(0, pb::serial_context()), stuck_at_(stuck_at) {}

  [[nodiscard]] engine::Formats formats(int32_t /*precision*/, int32_t /*layout*/) const override {
    return {};
  }
  [[nodiscard]] bool has_kernel(const engine::Call& /*call*/,
                                const engine::Settings& /*settings*/) const override {
    return false;
  }
  [[nodiscard]] engine::Candidates candidates(const engine::Call& /*call*/,
                                              const engine::Settings& /*settings*/) override {
    return {};
  }
  [[nodiscard]] uint64_t available_bytes() const override { return uint64_t{1} << 22U; }

  void queue_pattern_pass(const engine::PatternPass& pass) override {
    HostDevice::queue_pattern_pass(pass);
    uint64_t& last = pass.words[pass.count - 1];
    last = stuck_at_ ? (last & ~uint64_t{1}) | *stuck_at_ : last;
  }

 private:
  std::optional<uint64_t> stuck_at_;
};

}  // namespace

TEST_CASE("the memory's patterns find one bit that is stuck either way") {
  StuckBitDevice sound(std::nullopt);
  CHECK(engine::check_memory(sound, 0.5, 0) == 1 << 21);
  for (const uint64_t bit : {0U, 1U}) {
    StuckBitDevice stuck(bit);
    CHECK_THROWS_WITH(engine::check_memory(stuck, 0.5, 0),
                      doctest::Contains("1 of 262144 words came back wrong"));
  }
}

TEST_CASE("the host's checksum changes with each bit, and with the order of two words") {
  StuckBitDevice device(std::nullopt);
  std::vector<uint8_t> bytes((1 << 18) + 7, 3);
  const auto checksum = [&] {
    uint64_t sum = 0;
    device.queue_checksum(bytes.data(), bytes.size(), &sum);
    return sum;
  };
  std::set<uint64_t> sums{checksum()};
  for (const size_t at : {size_t{0}, size_t{4}, size_t{1} << 18U, bytes.size() - 1}) {
    for (unsigned bit = 0; bit < 8; ++bit) {
      bytes[at] ^= 1U << bit;
      CHECK(sums.insert(checksum()).second);
      bytes[at] ^= 1U << bit;
    }
  }
}
