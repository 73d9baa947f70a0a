#include "decode.hpp"

#include <span>

namespace video {
namespace {

constexpr int64_t most_pixels = int64_t{1} << 26;

Codec open_decoder(const Stream& stream) {
  const AVCodecID id = stream.parameters->codec_id;
  const AVCodec* decoder = avcodec_find_decoder(id);
  if (decoder == nullptr) {
    throw pb::Error(stream.path + ": this FFmpeg cannot decode its codec, " + avcodec_get_name(id));
  }
  Codec codec(allocated(avcodec_alloc_context3(decoder)));
  check(avcodec_parameters_to_context(codec.get(), stream.parameters.get()), stream.path,
        "its header is damaged");
  // The host owns the threads.
  codec->thread_count = 1;
  codec->max_pixels = most_pixels;
  if (id == AV_CODEC_ID_H264) {
    // Otherwise it guesses how far frames are reordered, and drops one when it guesses wrong.
    codec->strict_std_compliance = FF_COMPLIANCE_STRICT;
  }
  check(avcodec_open2(codec.get(), decoder, nullptr), stream.path, "its header is damaged");
  return codec;
}

// From the last key that is shown no later than the first wanted frame, to the last wanted picture.
std::span<const CodedPicture> needed_pictures(const Stream& stream, FrameRange wanted) {
  const std::span all(stream.pictures);
  if (!stream.numbered) {
    return all;
  }
  size_t begin = 0;
  size_t end = 0;
  for (size_t i = 0; i < all.size(); ++i) {
    if (end == 0 && all[i].key && all[i].frame <= wanted.first) {
      begin = i;
    }
    if (wanted.holds(all[i].frame)) {
      end = i + 1;
    }
  }
  return all.subspan(begin, end - begin);
}

}  // namespace

int64_t decode(const Stream& stream, FrameRange wanted,
               const std::function<void(int64_t, const AVFrame&)>& visit) {
  const std::span<const CodedPicture> pictures = needed_pictures(stream, wanted);
  const Codec codec = open_decoder(stream);
  const Frame frame(allocated(av_frame_alloc()));
  // What is shown before the key may depend on earlier pictures, so its faults mean nothing.
  const int64_t key_frame = pictures.empty() ? 0 : pictures.front().frame;
  const auto damaged = [&](int64_t number) {
    return pb::Error(stream.path + ": frame " + std::to_string(number) + " is damaged");
  };

  int64_t next = wanted.first;
  int64_t decoded = 0;
  const auto receive = [&] {
    while (next < wanted.end() && avcodec_receive_frame(codec.get(), frame.get()) == 0) {
      const int64_t number = stream.numbered ? frame->pts : decoded;
      ++decoded;
      if (number >= key_frame &&
          (frame->decode_error_flags != 0 || (frame->flags & AV_FRAME_FLAG_CORRUPT) != 0)) {
        throw damaged(number);
      }
      if (number == next) {
        visit(next++, *frame);
      }
    }
  };

  for (const CodedPicture& picture : pictures) {
    if (next == wanted.end()) {
      return decoded;
    }
    const bool shown = !stream.numbered || wanted.holds(picture.frame);
    codec->skip_frame = shown ? AVDISCARD_DEFAULT : AVDISCARD_NONREF;
    if (avcodec_send_packet(codec.get(), picture.packet.get()) < 0 && picture.frame >= key_frame) {
      throw damaged(picture.frame);
    }
    receive();
  }
  if (next < wanted.end() && avcodec_send_packet(codec.get(), nullptr) == 0) {
    receive();
  }
  if (next < wanted.end()) {
    throw damaged(next);
  }
  return decoded;
}

}  // namespace video
