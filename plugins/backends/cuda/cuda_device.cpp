#include "plugins/backends/cuda/cuda_device.hpp"

#include <plugbench/draft/backend.h>

#include <algorithm>
#include <cstdlib>

#include "plugins/backends/cuda/kernels/kernels.hpp"

namespace gpu {
namespace {

// Libraries load their kernels, and a CUDA graph takes its memory, after the model has allocated.
constexpr uint64_t reserved_bytes = uint64_t{256} << 20U;

cudaDeviceProp select_device(int32_t index) {
  const cudaDeviceProp properties = properties_of(index);
  if (is_too_old(properties)) {
    throw too_old(properties);
  }
  check(cudaSetDevice(index), "selecting the GPU");
  return properties;
}

// The variable overrules what a program asks of cuDNN and cuBLAS.
void refuse_overruled(int32_t precision) {
  const char* forced = std::getenv("NVIDIA_TF32_OVERRIDE");
  if (forced != nullptr && (precision == PB_PRECISION_TF32 || precision == PB_PRECISION_FP32) &&
      (std::string(forced) == "0") == (precision == PB_PRECISION_TF32)) {
    throw pb::Unsupported(std::string("NVIDIA_TF32_OVERRIDE=") + forced +
                          " may change the precision that was asked for; unset it");
  }
}

// Before each task, the stream is told to follow the last nodes of those that the task waits for.
void capture_tasks(cudaStream_t stream, const std::vector<engine::Task>& tasks) {
#if CUDART_VERSION >= 13000
  const auto set_last_nodes = cudaStreamUpdateCaptureDependencies;
  const auto get_last_nodes = cudaStreamGetCaptureInfo;
#else
  const auto set_last_nodes = cudaStreamUpdateCaptureDependencies_v2;
  const auto get_last_nodes = cudaStreamGetCaptureInfo_v3;
#endif
  std::vector<std::vector<cudaGraphNode_t>> last_nodes;
  for (const engine::Task& task : tasks) {
    std::vector<cudaGraphNode_t> awaited;
    for (const size_t earlier : task.after) {
      awaited.insert(awaited.end(), last_nodes[earlier].begin(), last_nodes[earlier].end());
    }
    // A task that queued nothing has handed on the nodes of others.
    std::ranges::sort(awaited);
    awaited.erase(std::ranges::unique(awaited).begin(), awaited.end());
    check(set_last_nodes(stream, awaited.data(), nullptr, awaited.size(),
                         cudaStreamSetCaptureDependencies),
          "ordering a CUDA graph");
    task.queue();
    cudaStreamCaptureStatus status{};
    const cudaGraphNode_t* nodes = nullptr;
    const cudaGraphEdgeData* edges = nullptr;
    size_t count = 0;
    check(get_last_nodes(stream, &status, nullptr, nullptr, &nodes, &edges, &count),
          "recording a CUDA graph ('cuda_graph: false' runs without one)");
    last_nodes.emplace_back(nodes, nodes + count);
  }
}

}  // namespace

CudaDevice::CudaDevice(int32_t index, int32_t /*threads*/)
    : properties_(select_device(index)),
      compute_(make_stream()),
      upload_(make_stream()),
      exchange_(make_stream()),
      context_(pb::serial_context()),
      libraries_{Convolutions(compute_.get()), FusedAttention(compute_.get())} {
  context_.device = {PB_DEVICE_CUDA, index};
  context_.stream = compute_.get();
}

CudaDevice::~CudaDevice() {
  drain();
}

cudaStream_t CudaDevice::stream(int32_t queue) const {
  return (queue == PB_QUEUE_UPLOAD     ? upload_
          : queue == PB_QUEUE_EXCHANGE ? exchange_
                                       : compute_)
      .get();
}

void CudaDevice::synchronize() const {
  check(cudaStreamSynchronize(upload_.get()), "waiting for uploads");
  check(cudaStreamSynchronize(exchange_.get()), "waiting for the other replicas");
  check(cudaStreamSynchronize(compute_.get()), "waiting for the GPU");
}

// For the way out, on which an error has been reported already or no longer matters.
void CudaDevice::drain() const noexcept {
  static_cast<void>(cudaStreamSynchronize(upload_.get()));
  static_cast<void>(cudaStreamSynchronize(exchange_.get()));
  static_cast<void>(cudaStreamSynchronize(compute_.get()));
}

engine::Formats CudaDevice::formats(int32_t precision, int32_t layout) const {
  if ((precision == PB_PRECISION_TF32 || precision == PB_PRECISION_BF16) && properties_.major < 8) {
    throw pb::Unsupported(std::string(precision == PB_PRECISION_TF32 ? "tf32" : "bf16") +
                          " needs compute capability 8.0, and " + properties_.name + " has " +
                          compute_capability(properties_) + "; use fp16 or fp32");
  }
  refuse_overruled(precision);
  engine::Formats chosen;
  chosen.compute = precision == PB_PRECISION_BF16   ? pb::bfloat16
                   : precision == PB_PRECISION_FP16 ? pb::float16
                                                    : pb::float32;
  chosen.scales_loss = precision == PB_PRECISION_FP16;
  // Tensor cores want channels last, and the engines that use none were written for planes.
  const bool planar = layout == PB_LAYOUT_CHANNELS_FIRST ||
                      (layout == PB_LAYOUT_AUTO && precision == PB_PRECISION_FP32);
  chosen.layout = planar ? engine::Layout::planar : engine::Layout::channels_last;
  return chosen;
}

void CudaDevice::read_counters(const pb::Report& report) {
  if (!monitor_) {
    monitor_.emplace(pci_address(properties_));
  }
  monitor_->read_counters(report);
}

void CudaDevice::read_sensors(const pb::Report& report) const {
  if (monitor_) {
    monitor_->read_sensors(report);
  }
}

void* CudaDevice::allocate(int32_t memory, uint64_t bytes) {
  const uint64_t size = std::max<uint64_t>(bytes, 1);
  const bool pinned = memory == PB_MEMORY_PINNED;
  void* address = nullptr;
  const cudaError_t status =
      pinned ? cudaHostAlloc(&address, size, cudaHostAllocDefault) : cudaMalloc(&address, size);
  check(status, ("allocating " + std::to_string(bytes) +
                 (pinned ? " bytes of pinned host memory" : " bytes on the GPU"))
                    .c_str());
  if (!pinned) {
    memory_counter_.add(address, size);
  }
  return address;
}

void CudaDevice::release(int32_t memory, void* address) noexcept {
  drain();
  memory_counter_.remove(address);
  static_cast<void>(memory == PB_MEMORY_PINNED ? cudaFreeHost(address) : cudaFree(address));
}

uint64_t CudaDevice::available_bytes() const {
  size_t free_bytes = 0;
  size_t total_bytes = 0;
  check(cudaMemGetInfo(&free_bytes, &total_bytes), "asking for the GPU's free memory");
  return free_bytes - std::min<uint64_t>(free_bytes, reserved_bytes);
}

void CudaDevice::zero(void* target, uint64_t bytes) {
  // The tuner calls this after a candidate has failed. The runtime still holds that error, and a
  // library that looks at it after its next launch would take it for its own.
  static_cast<void>(cudaGetLastError());
  queue_zero(target, bytes);
  synchronize();
}

void CudaDevice::copy_in(void* target, const void* source, uint64_t bytes) {
  check(cudaMemcpyAsync(target, source, bytes, cudaMemcpyHostToDevice, compute_.get()),
        "copying to the GPU");
  synchronize();
}

void CudaDevice::copy_out(void* target, const void* source, uint64_t bytes) {
  queue_copy_out(target, source, bytes);
  synchronize();
}

double CudaDevice::seconds_of(const std::function<void()>& work) {
  const Event start = make_event();
  const Event end = make_event();
  queue_together([&] {
    check(cudaEventRecord(start.get(), compute_.get()), "recording an event");
    work();
    check(cudaEventRecord(end.get(), compute_.get()), "recording an event");
  });
  check(cudaEventSynchronize(end.get()), "waiting for a kernel");
  return seconds_between(start.get(), end.get());
}

void CudaDevice::begin_step(engine::StepBlock* block, int64_t step, float rate_factor,
                            bool training) {
  queue_begin_step(context_, block, step, rate_factor, training);
}

void CudaDevice::queue_zero(void* target, uint64_t bytes) {
  check(cudaMemsetAsync(target, 0, bytes, compute_.get()), "clearing memory");
}

void CudaDevice::queue_copy_out(void* target, const void* source, uint64_t bytes) {
  check(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDeviceToHost, compute_.get()),
        "copying from the GPU");
}

void CudaDevice::queue_checksum(const void* source, uint64_t bytes, uint64_t* sum) {
  gpu::queue_checksum(context_, source, bytes, sum);
}

void CudaDevice::queue_pattern_pass(const engine::PatternPass& pass) {
  gpu::queue_pattern_pass(context_, pass);
}

std::function<void()> CudaDevice::record(const std::vector<engine::Task>& tasks) {
  cudaStream_t compute = compute_.get();
  // Loader threads go on meanwhile, and a dataset may use CUDA for its own ends.
  check(cudaStreamBeginCapture(compute, cudaStreamCaptureModeThreadLocal), "starting a CUDA graph");
  std::exception_ptr failure;
  try {
    capture_tasks(compute, tasks);
  } catch (...) {
    failure = std::current_exception();
  }
  cudaGraph_t captured = nullptr;
  const cudaError_t ended = cudaStreamEndCapture(compute, &captured);
  const Graph graph(captured);
  if (failure) {
    std::rethrow_exception(failure);
  }
  check(ended, "recording the step as a CUDA graph ('cuda_graph: false' runs without one)");

  cudaGraphExec_t made = nullptr;
  check(cudaGraphInstantiate(&made, graph.get(), 0), "instantiating a CUDA graph");
  const std::shared_ptr<CUgraphExec_st> executable = GraphExecutable(made);
  // Otherwise its first launch would pay for this.
  check(cudaGraphUpload(made, compute), "uploading a CUDA graph");
  return [executable, compute] {
    check(cudaGraphLaunch(executable.get(), compute), "launching a CUDA graph");
  };
}

}  // namespace gpu
