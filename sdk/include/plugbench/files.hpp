// Says which files and folders a model takes; abi/files.h has the rules.
//
//   // The experiment's keys as a YAML map, or nothing for a path of another kind.
//   std::optional<std::string> open(const std::string& path);
//   pb::network<describe>("mine", "what it is").offers(pb::files<open>("path"))
#pragma once

#include <plugbench/abi/files.h>
#include <plugbench/abi/plugin.h>

#include <optional>
#include <plugbench/error.hpp>
#include <string>

namespace pb {

// `option` is the literal name of the model's path option.
template <std::optional<std::string> (*Open)(const std::string&)>
PbInterface files(const char* option) {
  static const PbFilesInterface table{
      PB_FILES_INTERFACE_SIZE, option,
      [](const char* path, void* host, PbTakeKeys take, const PbError* error) {
        return guard(error, [&] {
          if (const std::optional<std::string> keys = Open(path)) {
            take(host, keys->c_str());
          }
        });
      }};
  return {PB_FILES_ID, &table};
}

}  // namespace pb
