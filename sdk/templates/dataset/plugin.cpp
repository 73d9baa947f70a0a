// Noisy copies of one random pattern for each class. A dataset only fills buffers for the samples
// that it is asked for; the host shuffles, prefetches and uploads.
#include <plugbench/dataset.hpp>
#include <plugbench/random.hpp>

namespace {

// A sample depends on the seed and its index alone, so threads and devices all agree on it.
struct Samples {
  pb::Random patterns;
  pb::Random noise;
  int64_t length;
  int64_t features;
  int64_t classes;
  float noise_scale;

  PB_HOST_DEVICE void write(int64_t sample, float* input, int64_t* label) const {
    *label = sample % classes;
    const pb::Random pattern = patterns.fork(*label);
    const pb::Random own = noise.fork(sample);
    for (int64_t i = 0; i < features; ++i) {
      input[i] = (pattern.uniform(i) - 0.5F) + noise_scale * (own.uniform(i) - 0.5F);
    }
  }
};

struct WriteRow {
  Samples samples;
  int64_t first_sample;
  float* inputs;
  int64_t* labels;

  PB_HOST_DEVICE void operator()(int64_t row) const {
    samples.write((first_sample + row) % samples.length, inputs + row * samples.features,
                  labels + row);
  }
};

class Patterns {
 public:
  // Opens one split. This is the place to open files; throw pb::Error to say what is wrong.
  explicit Patterns(const pb::DatasetRequest& request)
      : samples_{pb::Random(request.seed).fork("patterns"),
                 pb::Random(request.seed).fork("noise").fork(request.split),
                 request.options.integer("samples"),
                 request.options.integer("features"),
                 request.options.integer("classes"),
                 static_cast<float>(request.options.real("noise"))} {}

  static bool has_test_split(const pb::Options& /*options*/) { return true; }

  [[nodiscard]] pb::DatasetInfo info() const {
    return {samples_.length,
            {{"input", pb::float32, {samples_.features}}, pb::labels("target", samples_.classes)}};
  }

  // Fills host memory. Several threads call this at once.
  void fill(const pb::Context& /*context*/, const pb::Fill& fill) const {
    for (int64_t row = 0; row < fill.rows(); ++row) {
      samples_.write(fill.sample(row), fill.field(0).data<float>() + row * samples_.features,
                     fill.field(1).data<int64_t>() + row);
    }
  }

  // Optional: the same values, made on the device when samples go in order and nothing is
  // prefetched. Delete it, and WriteRow, once the samples come from files.
  void generate(const pb::Context& context, const pb::Fill& fill) const {
    pb::for_each_index(context, fill.rows(),
                       WriteRow{samples_, fill.first_sample(), fill.field(0).data<float>(),
                                fill.field(1).data<int64_t>()});
  }

 private:
  Samples samples_;
};

}  // namespace

// The host checks experiment files against these options.
PB_PLUGIN("@NAME@", "0.1",
          pb::dataset<Patterns>("@NAME@", "noisy copies of a pattern for each class")
              .option(pb::integer("samples", "in each split").at_least(1).defaults_to("4096"))
              .option(pb::integer("features", "in a sample").at_least(1).defaults_to("64"))
              .option(pb::integer("classes", "how many patterns").at_least(2).defaults_to("10"))
              .option(pb::real("noise", "relative to a pattern").at_least(0).defaults_to("2"))
              .defaults("{pipeline: {mode: prefetch, shuffle: true}}"))
