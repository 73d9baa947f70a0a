// The input is a file of tokens, with llm.c's header or bare. What is read must be its last bytes.
#include <plugbench/error.hpp>

#include "plugins/datasets/tokens/token_file.hpp"
#include "tests/fuzz/harness.hpp"

namespace fuzz {

std::vector<std::string> seeds() {
  using namespace std::string_literals;
  const auto with_header = [](std::string header, const std::string& ids) {
    header.resize(1024);
    return header + ids;
  };
  const std::string ids = "\xd0\x01\x43\x0c\x1e\x01\x11\x13\x3e\x01\x50\xc4"s;
  return {ids + ids + ids, with_header("\x88\xd8\x34\x01\1\0\0\0\6"s, ids),
          with_header("\xa1\xd9\x34\x01\7\0\0\0\3"s, ids)};
}

bool accepts(std::string_view input) {
  return passes<pb::Error>([&] {
    const tokens::TokenFile file(folder().write("tokens.bin", input));
    std::vector<int64_t> ids(static_cast<size_t>(file.count()));
    file.read(0, ids, 0);
    const bool bare = input.size() == 2 * ids.size();
    const size_t width = bare || input.size() == 1024 + 2 * ids.size() ? 2 : 4;
    std::string bytes;
    for (const int64_t id : ids) {
      for (size_t byte = 0; byte < width; ++byte) {
        bytes += static_cast<char>(id >> (8 * byte));
      }
    }
    require(input.substr(bare ? 0 : 1024) == bytes, "the tokens are not the file's");
  });
}

}  // namespace fuzz
