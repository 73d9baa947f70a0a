#include "core/base/numeric/timeline.hpp"

#include <doctest/doctest.h>

#include "core/base/system/machine/sensors.hpp"
#include "tests/support/temporary_folder.hpp"

using namespace plugbench;

TEST_CASE("a timeline of any length is bounded, and shows a slowdown that begins late") {
  for (const int64_t steps : {8, 1'000, 1'000'000}) {
    TimelineBuilder builder;
    for (int64_t step = 0; step < steps; ++step) {
      const bool is_late = 4 * step >= 3 * steps;
      builder.add_step(is_late ? 0.002 : 0.001, {.clock_mhz = is_late ? 900 : 1800});
    }
    const Timeline timeline = builder.timeline(10);
    CHECK(timeline.size() <= TimelineBuilder::most_points);
    CHECK(timeline.size() >= std::min<size_t>(steps, TimelineBuilder::most_points / 3));
    CHECK(timeline.back().seconds == doctest::Approx(0.00125 * static_cast<double>(steps)));
    CHECK(timeline.front().samples_per_second == doctest::Approx(10'000));
    CHECK(timeline.back().sensors.clock_mhz == 900);
    CHECK(!timeline.back().sensors.power_watts);
    CHECK(slowdown_of(timeline).value_or(0) == doctest::Approx(1));
  }
}

TEST_CASE("one step has no slowdown, and steps too short for the clock give finite rates") {
  TimelineBuilder builder;
  builder.add_step(0);
  builder.add_step(0.5);
  CHECK(!slowdown_of(builder.timeline(1)));
  builder.add_step(0.5);
  builder.add_step(0);
  CHECK(slowdown_of(builder.timeline(1)) == 0);
}

TEST_CASE("the CPU's sensors and the memory's errors are read from their files") {
  testing::TemporaryFolder root;
  CHECK(!CpuSensors(root.path()).any());
  CHECK(!memory_errors("ce", root.path()));
  const std::string cpu = std::to_string(read_machine().allowed_cpus.front());
  root.write("sys/devices/system/cpu/cpu" + cpu + "/cpufreq/scaling_cur_freq", "2400000\n");
  for (const auto& [folder, name, degrees] : {std::array{"hwmon0", "nvme\n", "99000"},
                                              {"hwmon1", "k10temp\n", "61500"},
                                              {"hwmon2", "k10temp\n", "48000"}}) {
    root.write(std::string("sys/class/hwmon/") + folder + "/name", name);
    root.write(std::string("sys/class/hwmon/") + folder + "/temp1_input", degrees);
  }
  root.write("sys/devices/system/edac/mc/mc0/ce_count", "2\n");
  root.write("sys/devices/system/edac/mc/mc1/ce_count", "3\n");
  const SensorReadings readings = CpuSensors(root.path()).read();
  CHECK(readings.clock_mhz == 2400);
  CHECK(readings.temperature_celsius == 61.5);
  CHECK(!readings.power_watts);
  CHECK(memory_errors("ce", root.path()) == 5);
}
