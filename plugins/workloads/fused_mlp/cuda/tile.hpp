// The fused kernel. A block stays on its multiprocessor and takes tile after tile through encoding,
// forward pass, loss and backward pass. The backward pass overwrites each layer with its gradient.
#pragma once

#include "encode.hpp"
#include "matrices.hpp"
#include "products.hpp"

namespace mlp::gpu {

struct Job {
  Architecture architecture;
  PaddedNetwork network;
  Tiling tiling;
  int64_t batch;
  Staged staged;
  const float* points;
  const float* table;
  bool training;
  // Inference alone has this.
  void* predictions;
  // Training alone has the rest.
  const float* targets;
  float* table_gradient;
  Word* parked;  // by block, then by hidden layer
  double* loss;
  double weight_per_output;
  const PbStepState* state;
};

template <class T>
class Tile {
 public:
  __device__ Tile(const Job& job, const SumLayout& layout, int64_t first)
      : job_(job),
        layout_(layout),
        first_(first),
        count_(static_cast<int>(job.batch - first < samples() ? job.batch - first : samples())) {}

  __device__ void forward() const {
    const Curve curve = job_.architecture.activation;
    encode(job_.architecture.encoding, points(), count_, samples(), job_.table, encoded());
    for (int layer = 0; layer < layers(); ++layer) {
      if (job_.training && layer >= slots()) {
        copy(hidden(layer).words(), parked(layer - slots()));
      }
      forward_product<patch_rows>(input_of(layer), weights(job_.staged.forward, layer),
                                  hidden(layer), samples(), layout_, curve);
    }
    // The output layer is narrow, so only short patches give every warp one.
    forward_product<1>(input_of(layers()), weights(job_.staged.forward, layers()), output(),
                       samples(), layout_, job_.architecture.output_activation);
    __syncthreads();
  }

  __device__ void write_predictions() const {
    const int outputs = job_.architecture.outputs;
    T* predictions = static_cast<T*>(job_.predictions) + first_ * outputs;
    for (int i = thread_index(); i < count_ * outputs; i += threads) {
      predictions[i] = *output().at(i / outputs, i % outputs);
    }
  }

  // Replaces the output with its gradient, and returns this thread's part of the summed loss.
  [[nodiscard]] __device__ float take_loss(float gradient_scale) const {
    const Architecture& architecture = job_.architecture;
    const int outputs = architecture.outputs;
    float loss = 0;
    // The padding keeps the activation of 0, which meets zero weights and unused gradients.
    for (int i = thread_index(); i < samples() * outputs; i += threads) {
      T& value = *output().at(i / outputs, i % outputs);
      float gradient = 0;
      if (i < count_ * outputs) {
        const auto prediction = static_cast<float>(value);
        const float error = prediction - job_.targets[first_ * outputs + i];
        const float relative = error / architecture.loss_divisor(prediction);
        loss += error * relative;
        gradient = 2 * relative * gradient_scale *
                   slope_at_output(architecture.output_activation, prediction);
      }
      value = T(gradient);
    }
    return loss;
  }

  __device__ void backward() const {
    const PaddedNetwork& network = job_.network;
    const int64_t own_copy = blockIdx.x % gradient_copies * network.fragments();
    for (int matrix = layers(); matrix >= 0; --matrix) {
      const Panel<T> gradient = matrix == layers() ? output() : hidden(matrix);
      const Panel<T> in = input_of(matrix);
      if (matrix > 0 && matrix - 1 + slots() < layers()) {
        __syncthreads();
        copy(parked(matrix - 1), in.words());
      }
      add_weight_gradient(
          gradient, in, samples(),
          job_.staged.gradients + (own_copy + network.first_fragment(matrix)) * fragment_size);
      if (matrix > 0 || job_.table_gradient != nullptr) {
        backward_product(gradient, weights(job_.staged.backward, matrix), in, samples(), layout_,
                         matrix > 0 ? job_.architecture.activation : Curve::none);
      }
    }
    if (job_.table_gradient != nullptr) {
      add_table_gradient(job_.architecture.encoding, points(), count_, encoded(),
                         job_.table_gradient);
    }
  }

 private:
  [[nodiscard]] __device__ int samples() const { return job_.tiling.samples; }
  [[nodiscard]] __device__ int slots() const { return job_.tiling.slots; }
  [[nodiscard]] __device__ int layers() const { return job_.network.hidden_layers; }
  [[nodiscard]] __device__ const float* points() const {
    return job_.points + first_ * job_.architecture.encoding.dimensions;
  }
  [[nodiscard]] __device__ const Word* weights(const Word* staged, int matrix) const {
    return staged + job_.network.first_fragment(matrix) * words_per_fragment;
  }

  [[nodiscard]] __device__ Panel<T> encoded() const { return {0, job_.network.inputs}; }
  [[nodiscard]] __device__ Panel<T> output() const {
    return {encoded().from(samples(), 0).start, job_.network.outputs};
  }
  [[nodiscard]] __device__ Panel<T> hidden(int layer) const {
    const Panel<T> first{output().from(samples(), 0).start, job_.network.width};
    return first.from(layer % slots() * samples(), 0);
  }
  [[nodiscard]] __device__ Panel<T> input_of(int matrix) const {
    return matrix == 0 ? encoded() : hidden(matrix - 1);
  }

  [[nodiscard]] __device__ Word* parked(int layer) const {
    const int64_t index = int64_t{blockIdx.x} * (layers() - slots()) + layer;
    return job_.parked + index * hidden(0).word_count(samples());
  }
  __device__ void copy(const Word* from, Word* to) const {
    const int count = hidden(0).word_count(samples());
    for (int i = thread_index(); i < count; i += threads) {
      to[i] = from[i];
    }
  }

  const Job& job_;
  SumLayout layout_;
  int64_t first_;
  int count_;
};

template <class T>
__global__ void __launch_bounds__(threads, 1) run_tiles(const __grid_constant__ Job job) {
  if constexpr (target_multiplies<T>) {
    const SumLayout layout;
    const float gradient_scale =
        job.training ? static_cast<float>(job.weight_per_output) * job.state->loss_scale : 0;
    const int64_t samples = job.tiling.samples;
    double loss = 0;
    for (int64_t first = blockIdx.x * samples; first < job.batch; first += gridDim.x * samples) {
      const Tile<T> tile(job, layout, first);
      tile.forward();
      if (job.training) {
        loss += tile.take_loss(gradient_scale);
        tile.backward();
      } else {
        tile.write_predictions();
      }
    }
    loss = pb::cuda::warp_sum(loss);
    if (job.training && lane_index() == 0) {
      atomicAdd(job.loss, loss * job.weight_per_output);
    }
  } else {
#ifdef __CUDA_ARCH__
    __trap();  // a new GPU is running a build that was made for old ones alone
#endif
  }
}

}  // namespace mlp::gpu
