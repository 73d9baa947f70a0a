#include "core/report/profile_views.hpp"

#include <nlohmann/json.hpp>

#include "core/report/layout.hpp"
#include "core/report/units.hpp"

namespace plugbench {
namespace {

using Json = nlohmann::ordered_json;

constexpr double mega = 1e6;
constexpr double giga = 1e9;

std::string amount_cell(double amount, double unit) {
  return amount > 0 && unit > 0 ? number_text(amount / unit) : "";
}

Row row_of(const LayerProfile& layer, double all_seconds) {
  const pb::KernelInfo& kernel = layer.kernel;
  const double executed = executed_flops(kernel);
  return {kernel.layer,
          kernel.pass,
          duration_text(layer.seconds),
          percent_text(layer.seconds / all_seconds),
          amount_cell(kernel.flops, mega),
          executed != kernel.flops ? amount_cell(executed, mega) : "",
          amount_cell(kernel.flops, layer.seconds * giga),
          amount_cell(kernel.bytes, layer.seconds * giga),
          layer.bound,
          layer.share_of_roof ? percent_text(*layer.share_of_roof) : "",
          kernel.implementation};
}

std::string layers_table(const Profile& profile) {
  std::vector<Row> rows;
  LayerProfile all{{"all layers"}, profile.layers_seconds};
  for (const LayerProfile& layer : profile.layers) {
    rows.push_back(row_of(layer, profile.layers_seconds));
    all.kernel.flops += layer.kernel.flops;
    all.kernel.executed_flops += executed_flops(layer.kernel);
    all.kernel.bytes += layer.kernel.bytes;
  }
  rows.push_back(row_of(all, profile.layers_seconds));
  return table_text({{"layer"},
                     {"pass"},
                     {"time", Align::right},
                     {"share", Align::right},
                     {"MFLOP", Align::right},
                     {"executed", Align::right},
                     {"GFLOP/s", Align::right},
                     {"GB/s", Align::right},
                     {"bound"},
                     {"of roof", Align::right},
                     {"implementation"}},
                    rows);
}

Json layer_json(const LayerProfile& layer) {
  Json json;
  json["name"] = layer.kernel.layer;
  json["pass"] = layer.kernel.pass;
  json["seconds"] = layer.seconds;
  json["flops"] = layer.kernel.flops;
  json["executed_flops"] = executed_flops(layer.kernel);
  json["bytes"] = layer.kernel.bytes;
  json["implementation"] = layer.kernel.implementation;
  json["bound"] = layer.bound.empty() ? Json() : Json(layer.bound);
  json["share_of_roof"] = layer.share_of_roof ? Json(*layer.share_of_roof) : Json();
  return json;
}

Json case_json(const Profile& profile) {
  Json json;
  json["id"] = profile.id;
  json["step_seconds"] = profile.step_seconds;
  json["layers_seconds"] = profile.layers_seconds;
  json["peak_flops"] = profile.roof ? Json(profile.roof->flops_per_second) : Json();
  json["peak_bytes_per_second"] = profile.roof ? Json(profile.roof->bytes_per_second) : Json();
  json["notes"] = profile.notes;
  for (const LayerProfile& layer : profile.layers) {
    json["layers"].push_back(layer_json(layer));
  }
  return json;
}

}  // namespace

std::string profile_text(const Profile& profile) {
  std::string text = paragraph("", profile.id) + "\n" + layers_table(profile) + "\n";
  if (const std::optional<Roof>& roof = profile.roof) {
    text += "Measured roofline: " + number_text(roof->flops_per_second / giga) + " GFLOP/s and " +
            number_text(roof->bytes_per_second / giga) + " GB/s.\n";
  }
  text += "The layers add up to " + duration_text(profile.layers_seconds) + ", which is " +
          percent_text(profile.layers_seconds / profile.step_seconds) +
          " of the unprofiled step of " + duration_text(profile.step_seconds) + ".\n";
  for (const std::string& note : profile.notes) {
    text += paragraph("note: ", note);
  }
  return text;
}

std::string profile_json(const std::vector<Profile>& profiles) {
  Json json;
  json["format"] = 1;
  json.update(case_json(profiles.front()));
  for (const Profile& profile : profiles) {
    json["cases"].push_back(case_json(profile));
  }
  return json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace plugbench
