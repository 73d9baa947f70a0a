// The input is a stream's extra data and then its packets, with a '|' between each two.
#include "plugins/datasets/video/mpeg4.hpp"

#include <set>

#include "tests/fuzz/harness.hpp"

namespace fuzz {
namespace {

video::Stream stream_of(std::string_view input) {
  video::Stream stream{folder().path(),
                       video::Parameters(video::allocated(avcodec_parameters_alloc()))};
  for (size_t start = 0; start < input.size();) {
    const std::string_view part = input.substr(start, input.find('|', start) - start);
    // With none of FFmpeg's padding, which would hide a read past the end.
    auto* bytes =
        static_cast<uint8_t*>(part.empty() ? nullptr : av_memdup(part.begin(), part.size()));
    if (start == 0) {
      stream.parameters->extradata = bytes;
      stream.parameters->extradata_size = static_cast<int>(part.size());
    } else if (!part.empty()) {
      video::Packet packet(video::allocated(av_packet_alloc()));
      require(av_packet_from_data(packet.get(), bytes, static_cast<int>(part.size())) == 0,
              "FFmpeg cannot make a packet");
      stream.pictures.push_back({std::move(packet)});
    }
    start += part.size() + 1;
  }
  return stream;
}

}  // namespace

std::vector<std::string> seeds() {
  using namespace std::string_literals;
  const std::string layer = "\0\0\1\x20\x00\x84\x40\x06\x68"s;  // 25 ticks a second: 5 bits
  const std::string picture = "\0\0\1\xb6"s;
  const std::string intra = picture + "\x10\x60";
  const std::string predicted = picture + "\x51\xe0";
  const std::string between = picture + "\x90\xe0";
  const std::string placeholder = picture + "\x51\xc0";
  return {layer + "|" + intra + "|" + predicted + "|" + between,
          "|\x7f|\x7f|" + layer + "\0\0\1\xb2XviD|"s + intra + "|" + predicted + between + "|" +
              between + "|" + placeholder};
}

bool accepts(std::string_view input) {
  video::Stream stream = stream_of(input);
  const size_t packets = stream.pictures.size();
  return passes<pb::Error>([&] {
    video::unpack_mpeg4(stream);
    require(stream.pictures.size() <= packets, "there are more pictures than packets");
    std::set<int64_t> frames;
    for (const auto& [packet, key, frame] : stream.pictures) {
      require(packet->size > 0 && packet->data >= packet->buf->data &&
                  packet->data + packet->size + AV_INPUT_BUFFER_PADDING_SIZE <=
                      packet->buf->data + packet->buf->size,
              "a picture is outside its packet");
      require(frame == video::no_frame ? !key : frames.insert(frame).second,
              "a key has no frame, or a frame has two pictures");
    }
    require(frames.empty() || *frames.rbegin() + 1 == std::ssize(frames), "a frame is skipped");
  });
}

}  // namespace fuzz
