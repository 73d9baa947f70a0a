#include "core/check/symbols.hpp"

#include <cxxabi.h>
#include <elf.h>
#include <plugbench/abi/plugin.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <format>
#include <fstream>
#include <memory>
#include <vector>

#include "core/experiment/printable.hpp"
#include "core/experiment/suggestion.hpp"

namespace plugbench::check {
namespace {

// Whatever lies outside the file reads as empty.
class ElfFile {
 public:
  explicit ElfFile(const std::filesystem::path& file) : stream_(file, std::ios::binary) {
    std::error_code unknown;
    size_ = std::filesystem::file_size(file, unknown);
    const auto headers = read<Elf64_Ehdr>(0, unknown ? 0 : sizeof(Elf64_Ehdr));
    if (headers.empty() || std::memcmp(headers[0].e_ident, ELFMAG, SELFMAG) != 0 ||
        headers[0].e_ident[EI_CLASS] != ELFCLASS64) {
      return;
    }
    sections_ = read<Elf64_Shdr>(headers[0].e_shoff, headers[0].e_shnum * sizeof(Elf64_Shdr));
    names_section_ = headers[0].e_shstrndx;
  }

  [[nodiscard]] const std::vector<Elf64_Shdr>& sections() const { return sections_; }
  template <class Item>
  std::vector<Item> items_of(size_t section) {
    return section < sections_.size()
               ? read<Item>(sections_[section].sh_offset, sections_[section].sh_size)
               : std::vector<Item>();
  }
  std::vector<char> section_names() { return items_of<char>(names_section_); }

 private:
  template <class Item>
  std::vector<Item> read(uint64_t offset, uint64_t bytes) {
    if (offset > size_ || bytes > size_ - offset) {
      return {};
    }
    std::vector<Item> items(bytes / sizeof(Item));
    stream_.seekg(static_cast<std::streamoff>(offset));
    stream_.read(reinterpret_cast<char*>(items.data()),
                 static_cast<std::streamsize>(items.size() * sizeof(Item)));
    if (!stream_) {
      items.clear();
    }
    return items;
  }

  std::ifstream stream_;
  uint64_t size_ = 0;
  std::vector<Elf64_Shdr> sections_;
  size_t names_section_ = 0;
};

std::string text_at(const std::vector<char>& table, uint64_t offset) {
  const auto first = table.begin() + static_cast<ptrdiff_t>(std::min(offset, table.size()));
  return {first, std::find(first, table.end(), '\0')};
}

std::string demangled(const std::string& name) {
  const std::unique_ptr<char, void (*)(void*)> text(
      name.starts_with("_Z") ? abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr)
                             : nullptr,
      std::free);
  return text ? text.get() : name;
}

bool is_stray(const Elf64_Sym& symbol, const std::string& name) {
  // Older linkers export the others from every library.
  constexpr std::array<std::string_view, 6> expected{PB_ENTRY_NAME, "_init", "_fini",
                                                     "_edata",      "_end",  "__bss_start"};
  return symbol.st_shndx != SHN_UNDEF && symbol.st_shndx != SHN_ABS &&
         ELF64_ST_BIND(symbol.st_info) != STB_LOCAL && std::ranges::count(expected, name) == 0;
}

}  // namespace

Finding check_symbols(const std::filesystem::path& file) {
  constexpr size_t most_named = 3;
  ElfFile elf(file);
  bool has_table = false;
  std::vector<std::string> strays;
  for (size_t i = 0; i < elf.sections().size(); ++i) {
    const Elf64_Shdr& section = elf.sections()[i];
    if (section.sh_type == SHT_DYNSYM) {
      has_table = true;
      const std::vector<char> names = elf.items_of<char>(section.sh_link);
      for (const Elf64_Sym& symbol : elf.items_of<Elf64_Sym>(i)) {
        if (const std::string name = text_at(names, symbol.st_name); is_stray(symbol, name)) {
          strays.push_back(name);
        }
      }
    } else if (section.sh_type == SHT_DYNAMIC) {
      const std::vector<char> names = elf.items_of<char>(section.sh_link);
      for (const Elf64_Dyn& entry : elf.items_of<Elf64_Dyn>(i)) {
        if (entry.d_tag == DT_NEEDED &&
            text_at(names, entry.d_un.d_val).starts_with("libcuda.so")) {
          return failed("it links libcuda, so it cannot load on a machine with no driver",
                        "link CUDA's runtime alone, and use cudaGetDriverEntryPoint for the rest");
        }
      }
    }
  }
  if (!has_table) {
    return not_run("the file has no table of symbols that can be read");
  }
  if (strays.empty()) {
    return passed();
  }
  const size_t count = strays.size();
  std::ranges::stable_sort(strays, {}, &std::string::size);
  strays.resize(std::min(count, most_named));
  for (std::string& name : strays) {
    name = in_quotes(demangled(name));
  }
  return failed(
      std::format(
          "it exports {}{} beside '{}', which may bind to another library's", joined(strays),
          count > most_named ? std::format(" and {} more", count - most_named) : "", PB_ENTRY_NAME),
      "build it with plugbench_add_plugin(), or link with -Wl,--version-script=FILE, "
      "where FILE holds { global: " PB_ENTRY_NAME "; local: *; };");
}

bool has_gpu_kernels(const std::filesystem::path& file) {
  ElfFile elf(file);
  const std::vector<char> names = elf.section_names();
  return std::ranges::any_of(elf.sections(), [&](const Elf64_Shdr& section) {
    return text_at(names, section.sh_name) == ".nv_fatbin";
  });
}

}  // namespace plugbench::check
