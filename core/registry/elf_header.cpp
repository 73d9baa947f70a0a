#include "core/registry/elf_header.hpp"

#include <elf.h>

#include <cstring>
#include <fstream>
#include <optional>

namespace plugbench {
namespace {

std::optional<Elf64_Ehdr> read_header(const std::filesystem::path& file) {
  Elf64_Ehdr header{};
  std::ifstream source(file, std::ios::binary);
  source.read(reinterpret_cast<char*>(&header), sizeof header);
  const bool is_elf = source && std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0;
  return is_elf ? std::optional(header) : std::nullopt;
}

}  // namespace

std::string header_fault(const std::filesystem::path& file, const std::filesystem::path& program) {
  const std::optional<Elf64_Ehdr> header = read_header(file);
  const std::optional<Elf64_Ehdr> ours = read_header(program);
  if (!header || !ours) {
    return "";
  }
  if (header->e_machine != ours->e_machine ||
      header->e_ident[EI_CLASS] != ours->e_ident[EI_CLASS]) {
    return "it was built for another architecture; rebuild it for this machine";
  }
  // Linkers put the table of sections last.
  const uint64_t end = header->e_shoff + uint64_t{header->e_shnum} * header->e_shentsize;
  std::error_code ignored;
  if (const uint64_t size = std::filesystem::file_size(file, ignored); size < end) {
    return "it is truncated, to " + std::to_string(size) + " of " + std::to_string(end) +
           " bytes; copy or build it again";
  }
  return "";
}

}  // namespace plugbench
