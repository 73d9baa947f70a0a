#include "mpeg4.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <deque>
#include <span>

namespace video {
namespace {

using Bytes = std::span<const uint8_t>;

// Each header begins with 00 00 01 and a code.
constexpr size_t start_code_bytes = 4;
constexpr uint8_t first_layer_code = 0x20;
constexpr uint8_t last_layer_code = 0x2f;
constexpr uint8_t picture_code = 0xb6;

constexpr uint32_t intra = 0;
constexpr uint32_t bidirectional = 2;

// Gives zeros past the end.
class Bits {
 public:
  explicit Bits(Bytes bytes) : bytes_(bytes) {}

  uint32_t take(int count) {
    uint32_t value = 0;
    for (int i = 0; i < count; ++i, ++place_) {
      const uint32_t byte = place_ / 8 < bytes_.size() ? bytes_[place_ / 8] : 0;
      value = value << 1U | (byte >> (7 - place_ % 8) & 1U);
    }
    return value;
  }
  bool flag() { return take(1) != 0; }
  void skip(size_t count) { place_ += count; }

 private:
  Bytes bytes_;
  size_t place_ = 0;
};

// The first at or after `from`, or the size of `bytes`.
size_t find_start_code(Bytes bytes, size_t from) {
  for (size_t one = from + 2; one + 1 < bytes.size(); ++one) {
    const void* found = std::memchr(&bytes[one], 1, bytes.size() - 1 - one);
    if (found == nullptr) {
      break;
    }
    one = static_cast<size_t>(static_cast<const uint8_t*>(found) - bytes.data());
    if (bytes[one - 1] == 0 && bytes[one - 2] == 0) {
      return one - 2;
    }
  }
  return bytes.size();
}

// The width of a picture's time field, from the header of the video object layer.
int read_time_bits(Bits bits) {
  constexpr uint32_t custom_aspect = 15;
  constexpr uint32_t grey_shape = 3;
  bits.skip(1 + 8);  // random access, object type
  uint32_t version = 1;
  if (bits.flag()) {
    version = bits.take(4);
    bits.skip(3);  // priority
  }
  if (bits.take(4) == custom_aspect) {
    bits.skip(16);
  }
  if (bits.flag()) {
    bits.skip(2 + 1);                 // chroma format, low delay
    bits.skip(bits.flag() ? 79 : 0);  // the buffer's rates and sizes
  }
  if (bits.take(2) == grey_shape && version != 1) {
    bits.skip(4);
  }
  bits.skip(1);  // marker
  const uint32_t ticks_per_second = std::max(bits.take(16), 2U);
  return static_cast<int>(std::bit_width(ticks_per_second - 1));
}

// One picture of a packet, with any headers before it.
struct Piece {
  size_t begin;
  size_t end;
  size_t picture;  // where its own header begins
  uint32_t type;
  bool coded;  // when false, it is a header alone and shows no frame
};

class Splitter {
 public:
  std::vector<Piece> split(Bytes bytes) {
    std::vector<Piece> pieces;
    size_t begin = 0;
    for (size_t at = find_start_code(bytes, 0); at < bytes.size();) {
      const size_t next = find_start_code(bytes, at + start_code_bytes);
      const uint8_t code = bytes[at + start_code_bytes - 1];
      Bits bits(bytes.subspan(at + start_code_bytes));
      if (code >= first_layer_code && code <= last_layer_code) {
        time_bits_ = read_time_bits(bits);
      } else if (code == picture_code) {
        const uint32_t type = bits.take(2);
        while (bits.flag()) {
          // One bit for each whole second that has passed.
        }
        bits.skip(1 + time_bits_ + 1);
        pieces.push_back({begin, next, at, type, bits.flag()});
        begin = next;
      }
      at = next;
    }
    return pieces;
  }

  [[nodiscard]] bool has_layer() const { return time_bits_ > 0; }

 private:
  int time_bits_ = 0;
};

Bytes bytes_of(const AVPacket& packet) {
  return {packet.data, static_cast<size_t>(packet.size)};
}

// They name the encoder, by which a decoder chooses its inverse transform and its workarounds.
void append_headers(AVCodecParameters& parameters, Bytes headers) {
  const auto held = static_cast<size_t>(parameters.extradata_size);
  auto* joined = static_cast<uint8_t*>(
      allocated(av_mallocz(held + headers.size() + AV_INPUT_BUFFER_PADDING_SIZE)));
  std::ranges::copy(headers, std::copy_n(parameters.extradata, held, joined));
  av_free(parameters.extradata);
  parameters.extradata = joined;
  parameters.extradata_size = static_cast<int>(held + headers.size());
}

struct Unpacked {
  Packet packet;
  Piece piece;
};

Unpacked cut(const AVPacket& whole, const Piece& piece) {
  Packet packet(allocated(av_packet_clone(&whole)));
  packet->data += piece.begin;
  packet->size = static_cast<int>(piece.end - piece.begin);
  return {std::move(packet), piece};
}

std::vector<Unpacked> one_picture_each(Stream& stream) {
  AVCodecParameters& parameters = *stream.parameters;
  Splitter splitter;
  splitter.split({parameters.extradata, static_cast<size_t>(parameters.extradata_size)});
  std::vector<Unpacked> unpacked;
  std::deque<Unpacked> waiting;
  std::vector<uint8_t> headers;
  for (const CodedPicture& stored : stream.pictures) {
    const Bytes bytes = bytes_of(*stored.packet);
    const std::vector<Piece> pieces = splitter.split(bytes);
    // XviD fills the packets of its start-up delay with one byte.
    if (pieces.empty() && find_start_code(bytes, 0) == bytes.size() && bytes.size() > 1) {
      throw pb::Error(stream.path + ": picture " + std::to_string(stored.frame) + " is damaged");
    }
    if (unpacked.empty()) {
      const Bytes leading = pieces.empty() ? bytes : bytes.first(pieces[0].picture);
      headers.insert(headers.end(), leading.begin(), leading.end());
    }
    for (const Piece& piece : pieces) {
      if (piece.coded || waiting.empty()) {
        waiting.push_back(cut(*stored.packet, piece));
      }
    }
    if (!waiting.empty()) {
      unpacked.push_back(std::move(waiting.front()));
      waiting.pop_front();
    }
  }
  if (!unpacked.empty() && !splitter.has_layer()) {
    throw pb::Error(stream.path + ": its MPEG-4 header is missing");
  }
  append_headers(parameters, headers);
  return unpacked;
}

}  // namespace

void unpack_mpeg4(Stream& stream) {
  std::vector<Unpacked> unpacked = one_picture_each(stream);
  stream.pictures.clear();
  // A B-frame is shown at once, and any other when the next that is not a B-frame arrives.
  int64_t place = 0;
  size_t held = unpacked.size();
  for (auto& [packet, piece] : unpacked) {
    stream.pictures.push_back({std::move(packet), piece.coded && piece.type == intra});
    if (piece.coded && piece.type == bidirectional) {
      stream.pictures.back().frame = place++;
    } else if (piece.coded) {
      if (held < unpacked.size()) {
        stream.pictures[held].frame = place++;
      }
      held = stream.pictures.size() - 1;
    }
  }
  if (held < unpacked.size()) {
    stream.pictures[held].frame = place;
  }
}

}  // namespace video
