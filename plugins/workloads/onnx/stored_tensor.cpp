#include "plugins/workloads/onnx/stored_tensor.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <format>

#include "core/base/system/files/io.hpp"
#include "core/base/text/number.hpp"
#include "core/base/text/printable.hpp"
#include "core/base/text/strings.hpp"
#include "core/base/text/units.hpp"
#include "plugins/workloads/onnx/operation.hpp"

namespace onnx_model {
namespace {

namespace fs = std::filesystem;
using onnx::TensorProto;
using plugbench::in_quotes;

// Calls `body` with a value of the C++ type in which raw_data holds an element.
template <class Body>
void with_stored_type(int64_t data_type, const Body& body) {
  switch (data_type) {
    case TensorProto::FLOAT: return body(float{});
    case TensorProto::DOUBLE: return body(double{});
    case TensorProto::FLOAT16: return body(pb::Float16{});
    case TensorProto::BFLOAT16: return body(pb::Bfloat16{});
    case TensorProto::BOOL:
    case TensorProto::UINT8: return body(uint8_t{});
    case TensorProto::INT8: return body(int8_t{});
    case TensorProto::UINT16: return body(uint16_t{});
    case TensorProto::INT16: return body(int16_t{});
    case TensorProto::UINT32: return body(uint32_t{});
    case TensorProto::INT32: return body(int32_t{});
    case TensorProto::UINT64: return body(uint64_t{});
    case TensorProto::INT64: return body(int64_t{});
    default: throw pb::Unsupported("tensors of " + name_of_type(data_type) + " are not supported");
  }
}

size_t element_bytes(int64_t data_type) {
  size_t bytes = 0;
  with_stored_type(data_type, [&](auto element) { bytes = sizeof(element); });
  return bytes;
}

bool is_inside(const fs::path& file, const fs::path& folder) {
  const fs::path relative = file.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

// In a hub's cache the model and its data are both links into one other folder.
fs::path data_file_of(const std::string& location, const fs::path& model_file) {
  const fs::path folder = fs::absolute(model_file).parent_path();
  const fs::path relative = fs::path(location).lexically_normal();
  const std::string subject = "its data file " + in_quotes(location);
  if (location.empty() || location.find('\0') != std::string::npos) {
    throw pb::Error("it names no usable data file");
  }
  if (relative.is_absolute() || *relative.begin() == "..") {
    throw pb::Error(subject + " lies outside the model's folder");
  }
  std::error_code error;
  fs::path real = fs::canonical(folder / relative, error);
  if (error) {
    throw pb::Error(subject + (error == std::errc::no_such_file_or_directory
                                   ? " is missing; it must be copied along with the model"
                                   : " cannot be read: " + error.message()));
  }
  if (!is_inside(real, fs::canonical(folder)) &&
      !is_inside(real, fs::canonical(model_file).parent_path())) {
    throw pb::Error(subject + " is a link to a file outside the model's folder");
  }
  if (!fs::is_regular_file(real)) {
    throw pb::Error(subject + " is not a regular file");
  }
  return real;
}

}  // namespace

std::string name_of_type(int64_t data_type) {
  if (data_type == TensorProto::FLOAT) {
    return "float32";
  }
  return std::in_range<int>(data_type) && TensorProto::DataType_IsValid(static_cast<int>(data_type))
             ? plugbench::lower_case(TensorProto::DataType_Name(static_cast<int>(data_type)))
             : "type " + std::to_string(data_type);
}

Kind kind_of_type(int64_t data_type) {
  Kind kind = Kind::real;
  with_stored_type(data_type,
                   [&]<class T>(T) { kind = std::is_integral_v<T> ? Kind::integer : Kind::real; });
  return data_type == TensorProto::BOOL ? Kind::boolean : kind;
}

std::string other_format_of(const fs::path& file) {
  struct Magic {
    size_t place;
    std::string_view bytes;
    const char* sentence;
  };
  constexpr std::array<Magic, 9> formats{{
      {0, "version https://git-lfs", "it is a Git LFS pointer, so run 'git lfs pull'"},
      {0, "PK\x03\x04", "it is a zip archive, such as a PyTorch checkpoint; export it to ONNX"},
      {0, "\x1f\x8b", "it is compressed with gzip, so unpack it"},
      {0, "GGUF", "it is a GGUF model"},
      {0, "<!", "it is a web page, so download the model again"},
      {0, "<html", "it is a web page, so download the model again"},
      {4, "ORTM", "it is in ONNX Runtime's own format; use the file that it was made from"},
      {4, "TFL3", "it is a TensorFlow Lite model"},
      {8, "{\"", "it is a safetensors file, which holds no graph"},
  }};
  constexpr size_t start_bytes = 32;
  std::string start = plugbench::read_if_present(file, start_bytes);
  start.resize(start_bytes);
  for (const auto& [place, bytes, sentence] : formats) {
    if (start.compare(place, bytes.size(), bytes) == 0) {
      return sentence;
    }
  }
  return "";
}

StoredTensor::StoredTensor(const TensorProto& tensor, const fs::path& model_file)
    : shape(tensor.dims().begin(), tensor.dims().end()),
      data_type(tensor.data_type()),
      kind(kind_of_type(data_type)) {
  check_shape(shape);
  if (tensor.data_location() == TensorProto::EXTERNAL) {
    find_data_file(tensor, model_file);
    return;
  }
  if (tensor.has_raw_data()) {
    bytes_ = tensor.raw_data();
  } else {
    keep_typed_values(tensor);
  }
  if (bytes_.size() != size_bytes()) {
    throw pb::Error(std::format("its shape {} of {} needs {}, but the file holds {} for it",
                                pb::to_string(shape), name_of_type(data_type),
                                plugbench::bytes_text(size_bytes()),
                                plugbench::counted(std::ssize(bytes_), "byte")));
  }
}

uint64_t StoredTensor::size_bytes() const {
  return pb::element_count(shape) * element_bytes(data_type);
}

// A narrow type lies in the low bytes of a wider field, which on this machine come first.
void StoredTensor::keep_typed_values(const TensorProto& tensor) {
  static_assert(std::endian::native == std::endian::little);
  const auto keep = [this, bytes = element_bytes(data_type)](const auto& field) {
    for (const auto& element : field) {
      bytes_.append(reinterpret_cast<const char*>(&element), std::min(bytes, sizeof(element)));
    }
  };
  switch (data_type) {
    case TensorProto::FLOAT: return keep(tensor.float_data());
    case TensorProto::DOUBLE: return keep(tensor.double_data());
    case TensorProto::INT64: return keep(tensor.int64_data());
    case TensorProto::UINT32:
    case TensorProto::UINT64: return keep(tensor.uint64_data());
    default: return keep(tensor.int32_data());
  }
}

void StoredTensor::find_data_file(const TensorProto& tensor, const fs::path& model_file) {
  std::string location;
  uint64_t length = size_bytes();
  for (const onnx::StringStringEntryProto& entry : tensor.external_data()) {
    if (entry.key() == "location") {
      location = entry.value();
    } else if (entry.key() == "offset" || entry.key() == "length") {
      const int64_t number = plugbench::parse_integer(entry.value()).value_or(-1);
      if (number < 0) {
        throw pb::Error("the " + entry.key() + " of its data is " + in_quotes(entry.value()));
      }
      (entry.key() == "offset" ? offset_ : length) = number;
    }
  }
  file_ = data_file_of(location, model_file);
  if (length != size_bytes()) {
    throw pb::Error(std::format("its shape {} of {} needs {}, but its data's length is {} bytes",
                                pb::to_string(shape), name_of_type(data_type),
                                plugbench::bytes_text(size_bytes()), length));
  }
  if (const uint64_t held = fs::file_size(file_); offset_ + length > held) {
    const std::string other = other_format_of(file_);
    throw pb::Error(std::format("its data file {} is cut short, with {} bytes of at least {}{}",
                                in_quotes(location), held, offset_ + length,
                                other.empty() ? "" : ": " + other));
  }
}

void StoredTensor::read_from(fs::path file, uint64_t offset) {
  std::string().swap(bytes_);
  file_ = std::move(file);
  offset_ = offset;
}

template <class T>
void StoredTensor::convert(int64_t first, std::span<T> values) const {
  with_stored_type(data_type, [&]<class Stored>(Stored) {
    std::vector<Stored> stored(values.size());
    const std::span bytes = std::as_writable_bytes(std::span(stored));
    if (!file_.empty()) {
      plugbench::read_exactly(plugbench::open_file(file_, O_RDONLY),
                              static_cast<int64_t>(offset_ + first * sizeof(Stored)), bytes, file_);
    } else if (!bytes.empty()) {
      std::memcpy(bytes.data(), bytes_.data() + first * sizeof(Stored), bytes.size());
    }
    using Wide = std::conditional_t<std::is_arithmetic_v<Stored>, Stored, float>;
    std::transform(stored.begin(), stored.end(), values.begin(),
                   [](Stored element) { return static_cast<T>(static_cast<Wide>(element)); });
  });
}

void StoredTensor::read(int64_t first, std::span<float> values) const {
  convert(first, values);
}

std::vector<double> StoredTensor::read_all() const {
  std::vector<double> values(pb::element_count(shape));
  convert(0, std::span(values));
  return values;
}

}  // namespace onnx_model
