// The cards that embed the cases' pictures.
#include <openssl/evp.h>

#include <algorithm>
#include <set>

#include "core/base/system/files/io.hpp"
#include "core/base/text/strings.hpp"
#include "core/base/text/units.hpp"
#include "core/tools/views/cards.hpp"

namespace plugbench {
namespace {

namespace fs = std::filesystem;

std::string base64(const std::string& bytes) {
  std::string text((bytes.size() + 2) / 3 * 4 + 1, '\0');
  const int length = EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                                     reinterpret_cast<const unsigned char*>(bytes.data()),
                                     static_cast<int>(bytes.size()));
  text.resize(static_cast<size_t>(length));
  return text;
}

struct Picture {
  std::string bytes;
  std::string fault;  // why there are none
};

Picture read_picture(const Results& run, const std::string& artifact, size_t room_bytes) {
  std::error_code fault;
  const fs::path folder = fs::canonical(fs::absolute(run.file).parent_path(), fault);
  const fs::path file = fault ? fs::path() : fs::canonical(folder / artifact, fault);
  if (fault || !fs::is_regular_file(file, fault)) {
    return {.fault = "is missing"};
  }
  if (*file.lexically_relative(folder).begin() == "..") {
    return {.fault = "leads out of the run's folder"};
  }
  if (fs::file_size(file, fault) > room_bytes) {
    return {.fault = "is left out to keep this page small"};
  }
  std::string bytes = read_if_present(file);
  if (!bytes.starts_with("\x89PNG\r\n\x1A\n")) {
    return {.fault = "is not a readable PNG file"};
  }
  return {std::move(bytes)};
}

}  // namespace

Cards picture_cards(const Overview& overview) {
  Cards cards;
  size_t room_bytes = size_t{8} << 20U;
  std::set<std::string> shown;  // the cases of a sweep share their reference
  for (const RunCase& one : overview.cases) {
    Html pictures;
    std::vector<std::string> remarks;
    for (const auto& [name, artifact] : one.result->artifacts) {
      if (!lower_case(artifact).ends_with(".png")) {
        continue;
      }
      const Picture picture = read_picture(overview.runs[one.run], artifact, room_bytes);
      if (!picture.fault.empty()) {
        remarks.push_back(artifact + " " + picture.fault);
      } else if (!shown.insert(picture.bytes).second) {
        remarks.push_back(name + " is as above");
      } else {
        room_bytes -= std::min(room_bytes, picture.bytes.size());
        pictures.add(R"(<div><img alt="{} of {}" src="data:image/png;base64,{}"><p>{}</p></div>)",
                     {name, one.name, base64(picture.bytes), name});
      }
    }
    if (pictures.empty() && remarks.empty()) {
      continue;
    }
    if (const std::optional<double> psnr = number_at(one.result->metrics, "psnr")) {
      remarks.insert(remarks.begin(), "PSNR " + number_text(*psnr) + " dB");
    }
    cards.push_back(
        {one.name, joined(remarks, "; "), html(R"(<div class="pictures">{}</div>)", {pictures})});
  }
  return cards;
}

}  // namespace plugbench
