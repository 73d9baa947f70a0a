#include "core/library/library.hpp"

#include <dlfcn.h>

#include <boost/dll/shared_library.hpp>
#include <format>
#include <span>
#include <stdexcept>
#include <string>

#include "core/library/exposure.hpp"
#include "core/library/least_size.hpp"

namespace plugbench {
namespace {

void require(bool holds, std::string_view subject, std::string_view fault) {
  if (!holds) {
    throw std::runtime_error(std::format("{} {}", subject, fault));
  }
}

template <class Item>
std::span<const Item> checked_list(const Item* items, int64_t count, std::string_view subject) {
  constexpr int64_t longest = 100'000;
  require(count >= 0 && count <= longest, subject, std::format("has a count of {}", count));
  require(count == 0 || items != nullptr, subject, "has a count but no array");
  return {items, static_cast<size_t>(count)};
}

template <class Growable>
void check_size(const Growable* item, const std::string& subject) {
  constexpr uint64_t least = least_size<Growable>;
  require(item != nullptr, subject, "is null");
  require(item->size >= least, subject,
          std::format("gives its size as {} bytes, and ABI version {} needs at least {}",
                      item->size, PB_ABI_VERSION, least));
}

void check_option(const PbOption* option, const std::string& owner) {
  check_size(option, "an option of " + owner);
  require(option->name != nullptr, "an option of " + owner, "has no name");
  const std::string subject = std::format("option '{}' of {}", option->name, owner);
  for (const char* choice :
       checked_list(option->choices, option->choice_count, "the choice list of " + subject)) {
    require(choice != nullptr, subject, "has a null choice");
  }
}

void check_component(const PbComponent* component) {
  check_size(component, "a component");
  require(component->kind != nullptr && component->name != nullptr, "a component",
          "lacks its kind or its name");
  const std::string subject = std::format("{} '{}'", component->kind, component->name);
  for (const PbOption* option :
       checked_list(component->options, component->option_count, "the option list of " + subject)) {
    check_option(option, subject);
  }
  for (const PbInterface& offered : checked_list(component->interfaces, component->interface_count,
                                                 "the interface list of " + subject)) {
    require(offered.id != nullptr && offered.table != nullptr, subject,
            "offers an interface with no id or no table");
  }
  checked_list(component->usual_shape, component->usual_rank, "the usual shape of " + subject);
}

// Boost puts the loader's own words between a prefix and a generic error code.
std::string loader_reason(const std::string& message) {
  const size_t begin = message.find(": ", message.find("(dlerror"));
  const size_t end = message.rfind("): ");
  if (begin == std::string::npos || end == std::string::npos || end <= begin) {
    return message;
  }
  return message.substr(begin + 2, end - begin - 2);
}

using Entry = const PbPlugin*();

Entry& load_entry(const std::filesystem::path& file) {
  if (const std::string exposure = exposure_of(file); !exposure.empty()) {
    throw std::runtime_error(exposure);
  }
  namespace mode = boost::dll::load_mode;
  // Threads and exit handlers may still point into a plugin, so it is never unloaded.
  constexpr auto never_unload = static_cast<mode::type>(RTLD_NODELETE);
  boost::dll::shared_library library;
  try {
    library.load(file, mode::rtld_now | mode::rtld_local | never_unload);
  } catch (const std::system_error& error) {
    throw std::runtime_error(loader_reason(error.what()));
  }
  require(library.has(PB_ENTRY_NAME), "it", "does not export the entry '" PB_ENTRY_NAME "'");
  Entry& entry = library.get<Entry>(PB_ENTRY_NAME);

  // A symbol lookup also searches the libraries that the file links.
  Dl_info owner{};
  require(dladdr(reinterpret_cast<void*>(&entry), &owner) != 0, "its entry", "is in no library");
  std::error_code ignored;
  require(std::filesystem::equivalent(owner.dli_fname, file, ignored), "it",
          std::format("does not export the entry '{}' itself, but links {}, which does",
                      PB_ENTRY_NAME, owner.dli_fname));
  return entry;
}

}  // namespace

const PbPlugin& open_plugin(const std::filesystem::path& file) {
  const PbPlugin* plugin = load_entry(std::filesystem::absolute(file))();
  require(plugin != nullptr, "its entry", "returned null");
  // The version comes first: another ABI may have other sizes.
  if (PB_HAS(PbPlugin, plugin, abi_version)) {
    require(plugin->abi_version == PB_ABI_VERSION, "it",
            std::format("was built for ABI version {}, and this program has version {}; rebuild it",
                        plugin->abi_version, PB_ABI_VERSION));
  }
  check_size(plugin, "its descriptor");
  require(plugin->name != nullptr, "its descriptor", "has no name");
  for (const PbComponent* component :
       checked_list(plugin->components, plugin->component_count, "its component list")) {
    check_component(component);
  }
  return *plugin;
}

const PbComponent* find_component(const PbPlugin& plugin, std::string_view kind,
                                  std::string_view name) {
  for (int64_t i = 0; i < plugin.component_count; ++i) {
    if (plugin.components[i]->kind == kind && plugin.components[i]->name == name) {
      return plugin.components[i];
    }
  }
  return nullptr;
}

const void* find_interface(const PbComponent& component, std::string_view id) {
  for (int64_t i = 0; i < component.interface_count; ++i) {
    if (component.interfaces[i].id == id) {
      return component.interfaces[i].table;
    }
  }
  return nullptr;
}

}  // namespace plugbench
