// Asks models about files through files/1, each in a child process.
#pragma once

#include <boost/describe/enum.hpp>
#include <plugbench/files.hpp>

#include "core/base/formats/yaml/yaml.hpp"
#include "core/host/plugin/registry.hpp"

namespace plugbench {

// `inspect` asks for both the defaults and the companions.
BOOST_DEFINE_ENUM_CLASS(FileQuestion, open, inspect, summarize)

struct FileAnswer {
  enum class Kind { declined, taken, unusable, broken };

  Kind kind = Kind::declined;  // also where the model leaves the slot out
  std::string model;
  std::string option;                   // the one that gets the path
  std::string text;                     // experiment keys if it is taken, or else what went wrong
  std::vector<std::string> companions;  // absolute
  pb::FileSummary summary;

  // A sentence, for an answer that is unusable or broken.
  [[nodiscard]] std::string failure() const;
  // The keys that it gives, as a map. Throws Refusal.
  [[nodiscard]] NodePointer keys(const Registry& registry) const;
};

// From each model that offers files/1, on whether it takes the path. Throws Interrupted.
std::vector<FileAnswer> offer_to_models(const std::string& path, const Registry& registry,
                                        const Search& search);

// The values of a model's path options, by their names. Only the model can say which is its file.
using ModelPaths = std::map<std::string, std::string>;
// `prefix` stands before an option's name in the keys of `values`.
ModelPaths paths_of(const ComponentInfo& model, const pb::Options::Map& values,
                    const std::string& prefix = "");

// Declined by a model that does not offer files/1. Throws Interrupted.
FileAnswer ask_model(FileQuestion question, const ComponentInfo& model, const ModelPaths& paths,
                     const Search& search);

// The child is `PROGRAM internal-open PARENT_ID REQUEST`, whose whole life is open_main.
inline constexpr const char* open_command = "internal-open";
[[noreturn]] void open_main(const std::string& request);

}  // namespace plugbench
