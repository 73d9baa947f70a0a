#include "core/report/stored_results.hpp"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <nlohmann/json.hpp>
#include <system_error>

#include "core/experiment/node.hpp"

namespace plugbench {
namespace {

using Json = nlohmann::json;

constexpr int deepest_config = 8;

struct Damage : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A value, and the way to it from the top of the file.
struct Field {
  const Json* value;
  std::string path;

  [[nodiscard]] Field at(const std::string& key) const {
    require(value->is_object(), "an object");
    const std::string below = path.empty() ? key : path + "." + key;
    if (!value->contains(key)) {
      throw Damage(in_quotes(below) + " is missing");
    }
    return {&value->at(key), below};
  }

  [[nodiscard]] std::string text() const {
    require(value->is_string(), "text");
    return value->get<std::string>();
  }

  [[nodiscard]] int64_t count() const {
    require(value->is_number_integer() && value->get<int64_t>() > 0, "a whole number above 0");
    return value->get<int64_t>();
  }

  void require(bool holds, const char* wanted) const {
    if (!holds) {
      throw Damage((path.empty() ? "its top level" : in_quotes(path)) + " is not " + wanted);
    }
  }
};

void flatten(const Field& field, const std::string& key, int depth,
             std::map<std::string, std::string>& flat) {
  const Json& value = *field.value;
  if (value.is_object() && depth < deepest_config) {
    for (auto item = value.begin(); item != value.end(); ++item) {
      flatten(field.at(item.key()), depth == 0 ? item.key() : key + "." + item.key(), depth + 1,
              flat);
    }
  } else if (!value.is_null()) {
    field.require(std::all_of(value.begin(), value.end(), std::mem_fn(&Json::is_primitive)),
                  "a setting");
    flat[key] = value.is_string() ? field.text() : value.dump();
  }
}

void read_steps(const Field& repeats, StoredCase& stored) {
  repeats.require(repeats.value->is_array(), "a list of repeats");
  for (size_t i = 0; i < repeats.value->size(); ++i) {
    const Field repeat{&repeats.value->at(i), repeats.path + "[" + std::to_string(i) + "]"};
    const Field times = repeat.at("step_seconds");
    const Json& list = *times.value;
    times.require(
        list.is_array() && std::all_of(list.begin(), list.end(), std::mem_fn(&Json::is_number)),
        "a list of numbers");
    for (const Json& seconds : list) {
      stored.step_seconds.push_back(seconds.get<double>());
    }
    const Field steps = repeat.at("steps");
    steps.require(!__builtin_add_overflow(stored.steps, steps.count(), &stored.steps),
                  "a possible number of steps");
  }
}

StoredCase read_case(const Field& field) {
  const Field config = field.at("config");
  const Field phase = config.at("phase");
  phase.require(phase.text() == "train" || phase.text() == "infer", "train or infer");
  StoredCase stored{.id = field.at("id").text(),
                    .status = field.at("status").text(),
                    .model = config.at("model").at("type").text(),
                    .batch_size = config.at("batch_size").count(),
                    .trains = phase.text() == "train"};
  flatten(config, "", 0, stored.config);
  if (stored.status == "ok") {
    const Field rate = field.at("samples_per_second").at("mean");
    rate.require(rate.value->is_number() && rate.value->get<double>() > 0, "a number above 0");
    stored.samples_per_second = rate.value->get<double>();
    if (field.value->contains("repeats")) {
      read_steps(field.at("repeats"), stored);
    }
  }
  return stored;
}

Json parse(std::istream& stream) {
  try {
    return Json::parse(stream);
  } catch (const Json::parse_error& fault) {
    throw Damage("it stops being JSON at byte " + std::to_string(fault.byte));
  } catch (const Json::out_of_range&) {
    throw Damage("it holds a number that is too large");
  }
}

}  // namespace

StoredResults read_results(const std::filesystem::path& path) {
  std::error_code ignored;
  const bool is_folder = std::filesystem::is_directory(path, ignored);
  StoredResults results{.file = is_folder ? path / "results.json" : path};
  const Place place = place_in({results.file.string()});
  std::ifstream stream(results.file, std::ios::binary);
  if (!stream) {
    refuse(place, "cannot read the results: " + std::generic_category().message(errno) +
                      "; give the folder that `plugbench run` wrote");
  }
  try {
    const Json json = parse(stream);
    const Field root{&json, ""};
    if (const int64_t format = root.at("format").count(); format > results_format) {
      refuse(place, "these results are of format " + std::to_string(format) +
                        ", and this plugbench reads up to " + std::to_string(results_format) +
                        "; use a newer plugbench");
    }
    results.quick = json.contains("quick") && json.at("quick") == true;
    const Field cases = root.at("cases");
    cases.require(cases.value->is_array() && !cases.value->empty(), "a list of cases");
    for (const Json& one : *cases.value) {
      results.cases.push_back(
          read_case({&one, "cases[" + std::to_string(results.cases.size()) + "]"}));
    }
  } catch (const Damage& damage) {
    refuse(place, std::string("the results are damaged: ") + damage.what() +
                      "; restore the file, or run the experiment again");
  } catch (const std::ios_base::failure& fault) {
    refuse(place, "cannot read the results: " + fault.code().message());
  }
  return results;
}

}  // namespace plugbench
