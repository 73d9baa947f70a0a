// Winograd's three passes on the layers of VGG16 and C3D. The reference would take hours over them,
// so a sample of each result is summed here in fp64. The batch is 1, or with
// PLUGBENCH_TEST_FULL_BATCH set, the workload's own.
#include <doctest/doctest.h>

#include <cmath>
#include <cstdlib>
#include <limits>

#include "plugins/backends/cpu/cpu_device.hpp"
#include "plugins/backends/cpu/kernels.hpp"
#include "plugins/backends/cpu/winograd/schedule.hpp"
#include "plugins/backends/device/allocation.hpp"
#include "tests/backends/instruction_sets.hpp"

using namespace engine;
using cpu::winograd::Pixel;
using cpu::winograd::Volume;

namespace {

struct Layer {
  Shape input;
  int64_t outputs;
  int64_t pool_planes = 0;

  [[nodiscard]] Window window() const {
    const size_t rank = input.size() - 2;
    return {Shape(rank, 3), Shape(rank, 1), Shape(rank, 1), Shape(rank, 1)};
  }
  [[nodiscard]] Shape result() const {
    Shape shape = input;
    shape[1] = outputs;
    return shape;
  }
};

std::vector<Layer> real_layers() {
  return {{{16, 3, 224, 224}, 64},        {{16, 64, 224, 224}, 64, 1},
          {{16, 64, 112, 112}, 128},      {{16, 128, 112, 112}, 128, 1},
          {{16, 128, 56, 56}, 256},       {{16, 256, 56, 56}, 256, 1},
          {{16, 256, 28, 28}, 512},       {{16, 512, 28, 28}, 512, 1},
          {{16, 512, 14, 14}, 512, 1},    {{10, 3, 16, 112, 112}, 64, 1},
          {{10, 64, 16, 56, 56}, 128, 2}, {{10, 128, 8, 28, 28}, 256},
          {{10, 256, 8, 28, 28}, 256, 2}, {{10, 256, 4, 14, 14}, 512},
          {{10, 512, 4, 14, 14}, 512, 2}, {{10, 512, 2, 7, 7}, 512, 2}};
}

bool contains(const Volume& volume, const Pixel& at) {
  return at.plane >= 0 && at.plane < volume.planes && at.row >= 0 && at.row < volume.height &&
         at.column >= 0 && at.column < volume.width;
}

Pixel pixel_at(const Volume& volume, int64_t index) {
  const int64_t row = index / volume.width;
  const int64_t plane = row / volume.height;
  return {plane / volume.planes, plane % volume.planes, row % volume.height, index % volume.width};
}

// A layer with a leaky ReLU, which hides none of its sums. Its inputs are positive, as those after
// a ReLU are: a mean far from zero is what costs this algorithm precision.
class Bench {
 public:
  explicit Bench(const Layer& layer)
      : window_(layer.window()),
        taps_(pb::element_count(window_.size)),
        in_(cpu::winograd::volume_of(layer.input)),
        out_(cpu::winograd::volume_of(layer.result())) {
    Shape last = layer.result();
    for (size_t axis = 2; layer.pool_planes > 0 && axis < last.size(); ++axis) {
      last[axis] = cpu::divide_up(last[axis], axis + 3 == last.size() ? layer.pool_planes : 2);
    }
    last_ = cpu::winograd::volume_of(last);
    Shape filter{layer.outputs, layer.input[1]};
    filter.resize(layer.input.size(), 3);
    x_ = random(layer.input, 0);
    w_ = random(filter, -0.5F);
    bias_ = random({layer.outputs}, -0.5F);
    dy_ = random(last, -0.5F);
    y_ = add(last);
    dx_ = add(layer.input);
    dw_ = add(filter);
    dbias_ = add({layer.outputs});
    pool_ = {layer.pool_planes, layer.result(),
             layer.pool_planes > 0 ? add(last, pb::uint8) : Tensor{}};
  }

  void check() {
    const Activation activation{Function::leaky_relu, slope};
    run(ConvForward{window_, activation, x_, w_, bias_, y_, pool_});
    run(ConvBackwardData{window_, dy_, w_, dx_, {activation, y_, pool_}});
    run(ConvBackwardWeights{window_, x_, dy_, dw_, {activation, y_, pool_}, dbias_});
    compare("forward", y_, 64, &Bench::result);
    compare("data gradient", dx_, 64, &Bench::data_gradient);
    compare("weight gradient", dw_, 16, &Bench::weight_gradient);
    compare("bias gradient", dbias_, 4, &Bench::bias_gradient);
  }

 private:
  static constexpr double slope = 0.25;

  Tensor add(const Shape& shape, PbType type = pb::float32) {
    Tensor tensor{shape, type, Layout::channels_last, static_cast<BufferId>(held_.size())};
    addresses_.push_back(held_.emplace_back(allocate(device_, tensor.bytes())).get());
    return tensor;
  }
  Tensor random(const Shape& shape, float least) {
    Tensor tensor = add(shape);
    const pb::Random source(held_.size());
    for (int64_t i = 0, count = tensor.count(); i < count; ++i) {
      at(tensor)[i] = least + source.uniform(i);
    }
    return tensor;
  }
  template <class T = float>
  [[nodiscard]] T* at(const Tensor& tensor) const {
    return static_cast<T*>(addresses_[tensor.buffer]);
  }

  template <class Op>
  void run(const Op& op) {
    const Kernel kernel =
        cpu::make_candidates(op, {.training = true, .threads = 2, .fast_algorithms = true})
            .front()
            .build();
    REQUIRE(kernel.implementation.starts_with("Winograd"));
    const Allocation workspace = allocate(device_, kernel.workspace_bytes);
    Frame frame{device_.context(), nullptr, nullptr, addresses_};
    frame.context.workspace = workspace.get();
    kernel.run(frame);
  }

  void compare(const std::string& pass, const Tensor& tensor, int64_t samples,
               double (Bench::*exact)(int64_t) const) const {
    double error = 0;
    double norm = 0;
    for (int64_t i = 0; i < samples; ++i) {
      const int64_t index = i < 2 ? i * (tensor.count() - 1)
                                  : static_cast<int64_t>(pb::Random(5).below(tensor.count(), i));
      const double expected = (this->*exact)(index);
      error += std::pow(at(tensor)[index] - expected, 2);
      norm += expected * expected;
    }
    INFO(pass);
    CHECK(std::sqrt(error / norm) < 1e-4);
  }

  // The input that a tap reads for a result, or with a direction of -1 the other way round.
  [[nodiscard]] Pixel moved(const Pixel& from, int64_t tap, int64_t direction) const {
    return {from.sample, from.plane + (taps_ > 9 ? direction * (tap / 9 - 1) : 0),
            from.row + direction * (tap / 3 % 3 - 1), from.column + direction * (tap % 3 - 1)};
  }

  [[nodiscard]] double convolved(const Pixel& pixel, int64_t output) const {
    double sum = at(bias_)[output];
    for (int64_t tap = 0; tap < taps_; ++tap) {
      const Pixel from = moved(pixel, tap, 1);
      for (int64_t i = 0; contains(in_, from) && i < in_.channels; ++i) {
        sum += double{at(x_)[in_.offset(from) + i]} *
               at(w_)[(output * taps_ + tap) * in_.channels + i];
      }
    }
    return activate(Function::leaky_relu, slope, sum);
  }

  [[nodiscard]] double result(int64_t index) const {
    const Pixel pixel = pixel_at(last_, index / last_.channels);
    if (!pool_) {
      return convolved(pixel, index % last_.channels);
    }
    double best = -std::numeric_limits<double>::infinity();
    for (int64_t place = 0; place < 4 * pool_.planes; ++place) {
      const Pixel from{pixel.sample, pixel.plane * pool_.planes + place / 4,
                       pixel.row * 2 + place / 2 % 2, pixel.column * 2 + place % 2};
      best = contains(out_, from) ? std::max(best, convolved(from, index % last_.channels)) : best;
    }
    return best;
  }

  // That of the convolution's own result, by the winners and signs that the forward pass found.
  [[nodiscard]] double gradient(const Pixel& pixel, int64_t output) const {
    const auto [sample, plane, row, column] = pixel;
    const int64_t index =
        output +
        last_.offset(pool_ ? Pixel{sample, plane / pool_.planes, row / 2, column / 2} : pixel);
    if (pool_ &&
        at<uint8_t>(pool_.winners)[index] != plane % pool_.planes * 4 + row % 2 * 2 + column % 2) {
      return 0;
    }
    return at(dy_)[index] * (at(y_)[index] > 0 ? 1 : slope);
  }

  [[nodiscard]] double data_gradient(int64_t index) const {
    double sum = 0;
    for (int64_t tap = 0; tap < taps_; ++tap) {
      const Pixel reader = moved(pixel_at(in_, index / in_.channels), tap, -1);
      for (int64_t output = 0; contains(out_, reader) && output < out_.channels; ++output) {
        sum += gradient(reader, output) *
               at(w_)[(output * taps_ + tap) * in_.channels + index % in_.channels];
      }
    }
    return sum;
  }

  [[nodiscard]] double weight_gradient(int64_t index) const {
    double sum = 0;
    for (int64_t i = 0, pixels = x_.count() / in_.channels; i < pixels; ++i) {
      const Pixel pixel = pixel_at(out_, i);
      if (const Pixel from = moved(pixel, index / in_.channels % taps_, 1); contains(in_, from)) {
        sum += gradient(pixel, index / in_.channels / taps_) *
               at(x_)[in_.offset(from) + index % in_.channels];
      }
    }
    return sum;
  }

  [[nodiscard]] double bias_gradient(int64_t output) const {
    double sum = 0;
    for (int64_t i = 0, pixels = x_.count() / in_.channels; i < pixels; ++i) {
      sum += gradient(pixel_at(out_, i), output);
    }
    return sum;
  }

  cpu::CpuDevice device_{0, 2};
  std::vector<Allocation> held_;
  std::vector<void*> addresses_;
  Window window_;
  int64_t taps_;
  Volume in_, out_, last_;
  Tensor x_, w_, bias_, y_, dy_, dx_, dw_, dbias_;
  FoldedPool pool_;
};

}  // namespace

TEST_CASE("each pass is within 1e-4 of fp64 on the layers of VGG16 and C3D") {
  for (Layer layer : real_layers()) {
    layer.input[0] = std::getenv("PLUGBENCH_TEST_FULL_BATCH") != nullptr ? layer.input[0] : 1;
    INFO(pb::to_string(layer.input));
    Bench bench(layer);
    testing::for_each_instruction_set([&](const std::string& /*name*/) { bench.check(); });
  }
}

TEST_CASE("every stage of those layers has work for 64 threads") {
  using namespace cpu::winograd;
  constexpr int32_t threads = 64;
  for (const Layer& layer : real_layers()) {
    const Problem problem = problem_of(layer.window(), layer.input, layer.result());
    INFO(pb::to_string(layer.input));
    for (const Purpose purpose : {Purpose::training, Purpose::weight_gradient}) {
      const Schedule schedule(problem, variants_for(problem, threads, purpose).front(), threads);
      CHECK((schedule.together() ? std::min(schedule.row_tasks(), schedule.product_tasks())
                                 : schedule.blocks()) >= threads);
    }
  }
}
