// Owners for FFmpeg's objects, and its error codes as exceptions.
#pragma once

extern "C" {
#include <libavcodec/avcodec.h>
#include <libswscale/swscale.h>
}

#include <array>
#include <memory>
#include <new>
#include <plugbench/error.hpp>
#include <string>

namespace video {

template <class T, void (*Free)(T**)>
struct Release {
  void operator()(T* object) const { Free(&object); }
};
template <class T, void (*Free)(T**)>
using Owner = std::unique_ptr<T, Release<T, Free>>;

using Packet = Owner<AVPacket, av_packet_free>;
using Frame = Owner<AVFrame, av_frame_free>;
using Parameters = Owner<AVCodecParameters, avcodec_parameters_free>;
using Codec = Owner<AVCodecContext, avcodec_free_context>;
using Scaler = Owner<SwsContext, sws_free_context>;

template <class T>
T* allocated(T* object) {
  if (object == nullptr) {
    throw std::bad_alloc();
  }
  return object;
}

// Throws "PATH: FAILURE (FFmpeg's reason)" on a negative code. That includes ENOMEM, which FFmpeg
// also gives for an absurd size in a damaged file.
inline void check(int code, const std::string& path, const char* failure) {
  if (code < 0) {
    std::array<char, AV_ERROR_MAX_STRING_SIZE> reason{};
    av_strerror(code, reason.data(), reason.size());
    throw pb::Error(path + ": " + failure + " (" + reason.data() + ")");
  }
}

}  // namespace video
