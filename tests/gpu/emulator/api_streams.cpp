// The runtime's entry points for streams, events and graphs.
#include <set>
#include <utility>

#include "tests/gpu/emulator/gpu.hpp"

using namespace emulator;

namespace {

Stream& uncaptured(Gpu& gpu, cudaStream_t handle, const std::string& call) {
  Stream& stream = gpu.stream(handle);
  if (stream.capture) {
    throw Violation(call + " during a capture of its stream");
  }
  return stream;
}

Stream::Capture& capture_of(Gpu& gpu, cudaStream_t handle) {
  std::optional<Stream::Capture>& capture = gpu.stream(handle).capture;
  if (!capture) {
    throw Violation("the dependencies of a stream that is not being captured");
  }
  return *capture;
}

}  // namespace

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return enter([&](Gpu& gpu) {
    require(flags == cudaStreamNonBlocking, "only non-blocking streams are emulated");
    *stream = gpu.streams.add(Stream());
  });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return enter<true>([&](Gpu& gpu) {
    require(stream != nullptr, "the default stream cannot be destroyed");
    gpu.wait_for(gpu.stream(stream).end());
    gpu.streams.destroy(stream);
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return enter([&](Gpu& gpu) { gpu.wait_for(uncaptured(gpu, stream, "a synchronisation").end()); });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return enter([&](Gpu& gpu) {
    uncaptured(gpu, stream, "a wait is not emulated")
        .items.push_back({nullptr, gpu.events.at(event)->mark});
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return enter([&](Gpu& gpu) { *event = gpu.events.add({(flags & cudaEventDisableTiming) == 0}); });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return enter<true>([&](Gpu& gpu) { gpu.events.destroy(event); });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return enter([&](Gpu& gpu) {
    Stream& queue = uncaptured(gpu, stream, "an event is not emulated");
    Event& recorded = *gpu.events.at(event);
    recorded.time = std::make_shared<Event::Time>();
    queue.add([time = recorded.time] { *time = Event::Time::clock::now(); });
    recorded.mark = queue.end();
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return enter([&](Gpu& gpu) { gpu.wait_for(gpu.events.at(event)->mark); });
}

// The host's time, which says nothing about a GPU's.
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return enter([&](Gpu& gpu) {
    const Event& first = *gpu.events.at(start);
    const Event& second = *gpu.events.at(end);
    require(first.time && second.time, "the time of an event that was never recorded");
    require(first.timed && second.timed, "the time of an event that was created without timing");
    if (!first.mark.reached() || !second.mark.reached()) {
      return cudaErrorNotReady;
    }
    *milliseconds = std::chrono::duration<float, std::milli>(*second.time - *first.time).count();
    return cudaSuccess;
  });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return enter([&](Gpu& gpu) {
    require(stream != nullptr, "the default stream cannot be captured");
    uncaptured(gpu, stream, "a second capture").capture = {{}, mode, std::this_thread::get_id()};
  });
}

#if CUDART_VERSION < 13000
#define cudaStreamUpdateCaptureDependencies cudaStreamUpdateCaptureDependencies_v2
#undef cudaStreamGetCaptureInfo
#define cudaStreamGetCaptureInfo cudaStreamGetCaptureInfo_v3
#endif

cudaError_t cudaStreamUpdateCaptureDependencies(cudaStream_t stream, cudaGraphNode_t* nodes,
                                                const cudaGraphEdgeData* edges, size_t count,
                                                unsigned flags) {
  return enter([&](Gpu& gpu) {
    require(edges == nullptr && flags == cudaStreamSetCaptureDependencies,
            "only the replacing of plain dependencies is emulated");
    require(std::set(nodes, nodes + count).size() == count, "a dependency is given twice");
    capture_of(gpu, stream).last_nodes.assign(nodes, nodes + count);
  });
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* /*id*/, cudaGraph_t* /*graph*/,
                                     const cudaGraphNode_t** nodes,
                                     const cudaGraphEdgeData** /*edges*/, size_t* count) {
  return enter([&](Gpu& gpu) {
    const Stream::Capture& capture = capture_of(gpu, stream);
    *status = cudaStreamCaptureStatusActive;
    *nodes = capture.last_nodes.data();
    *count = capture.last_nodes.size();
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = nullptr;
  return enter<true>([&](Gpu& gpu) {
    std::optional<Stream::Capture> capture = std::exchange(gpu.stream(stream).capture, {});
    if (!capture || capture->thread != std::this_thread::get_id()) {
      throw Violation("the end of a capture that this thread did not begin");
    }
    *graph = gpu.violation.empty() ? gpu.graphs.add(std::move(capture->graph)) : nullptr;
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return enter<true>([&](Gpu& gpu) { gpu.graphs.destroy(graph); });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  return enter([&](Gpu& gpu) {
    ++gpu.counts.allocations;
    *executable = gpu.executables.add(*gpu.graphs.at(graph));
  });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return enter<true>([&](Gpu& gpu) { gpu.executables.destroy(executable); });
}

cudaError_t cudaGraphUpload(cudaGraphExec_t executable, cudaStream_t stream) {
  return enter([&](Gpu& gpu) {
    uncaptured(gpu, stream, "a graph's upload").add([graph = gpu.executables.at(executable)] {});
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return enter([&](Gpu& gpu) {
    Stream& queue = uncaptured(gpu, stream, "a graph's launch");
    const std::shared_ptr<Graph>& graph = gpu.executables.at(executable);
    ++gpu.counts.graph_launches;
    for (const size_t node : reckless_order(*graph)) {
      queue.add([graph, node] { (*graph)[node].work(); });
    }
  });
}
