#include "core/tools/profile/profile.hpp"

#include <algorithm>
#include <cmath>
#include <format>

#include "core/base/system/process/console.hpp"
#include "core/base/text/printable.hpp"
#include "core/base/text/strings.hpp"
#include "core/base/text/units.hpp"
#include "core/host/results/summary.hpp"
#include "core/tools/short_run/short_run.hpp"
#include "core/tools/views/block_sums.hpp"
#include "core/tools/views/results_table.hpp"

namespace plugbench {
namespace {

constexpr const char* file_name = "profile.json";
constexpr double mega = 1e6;
constexpr double giga = 1e9;
// The roof is measured too, so work that runs at full speed may pass it by a little.
constexpr double roof_tolerance = 1.1;

std::string stage_of(const LayerProfile& layer) {
  return layer.pass == "decode" ? "decode" : "prefill";
}

void add_stages(Profile& profile, const CaseResult& result) {
  const double prefill_seconds = result.repeats.back().metrics.at("unprofiled_prefill_seconds");
  const double decode_seconds = profile.step_seconds - prefill_seconds;
  Metrics seconds;
  Metrics bytes;
  for (const LayerProfile& layer : profile.layers) {
    seconds[stage_of(layer)] += layer.seconds;
    bytes[stage_of(layer)] += layer.bytes;
  }
  profile.stages = {{"prefill", prefill_seconds, seconds["prefill"]}};
  if (result.new_tokens <= 1 || decode_seconds <= 0) {
    return;
  }
  const auto tokens = static_cast<double>(result.config.batch_size) *
                      static_cast<double>(result.new_tokens.value_or(1) - 1);
  profile.stages.push_back({"decode", decode_seconds, seconds["decode"]});
  if (bytes["decode"] <= 0) {
    profile.notes.emplace_back("the model counts no bytes in kernels of the pass 'decode'");
    return;
  }
  const double rate = bytes["decode"] / decode_seconds;
  const auto share = [rate](const std::optional<double>& peak) {
    return peak > 0 ? std::optional(rate / peak.value_or(1)) : std::nullopt;
  };
  profile.decode = {bytes["decode"] / tokens, rate, share(profile.peak_bytes_per_second),
                    share(profile.peak_read_bytes_per_second)};
  if (const auto highest =
          std::max(profile.peak_bytes_per_second, profile.peak_read_bytes_per_second);
      share(highest) > roof_tolerance) {
    profile.notes.emplace_back(
        "decoding ran faster than memory was measured to allow: much of the model stayed in a "
        "cache, or other work slowed that measurement. These shares say nothing of a larger model");
  }
}

std::string amount_cell(double amount, double unit) {
  return amount > 0 && unit > 0 ? number_text(amount / unit) : "";
}

// The first column is long, so a terminal shows it on a line of its own, above the kernel's
// figures. With no stage, it has all layers.
std::string layer_table(const Profile& profile, const StageProfile* stage) {
  const double seconds = stage != nullptr ? stage->layers_seconds : profile.layers_seconds;
  std::vector<LayerResult> kernels;
  for (const LayerProfile& one : profile.layers) {
    if (stage == nullptr || stage_of(one) == stage->name) {
      kernels.push_back({one.name, one.pass, one.implementation, one.flops, one.executed_flops,
                         one.bytes, one.seconds});
    }
  }
  std::optional<Roof> roof;
  if (profile.peak_flops && profile.peak_bytes_per_second) {
    roof = {*profile.peak_flops, *profile.peak_bytes_per_second,
            profile.peak_read_bytes_per_second};
  }
  std::vector<Row> rows;
  const auto add = [&](const std::string& title, const LayerProfile& layer) {
    rows.push_back(
        {title, duration_text(layer.seconds),
         seconds > 0 ? percent_text(layer.seconds / seconds) : "", amount_cell(layer.flops, mega),
         layer.executed_flops != layer.flops ? amount_cell(layer.executed_flops, mega) : "",
         amount_cell(layer.flops, layer.seconds * giga),
         amount_cell(layer.bytes, layer.seconds * giga), layer.bound.value_or(""),
         layer.share_of_roof ? percent_text(*layer.share_of_roof) : ""});
  };
  LayerProfile all{.seconds = seconds};
  for (const LayerResult& sum : sum_over_blocks(kernels)) {
    const LayerProfile layer = profile_layer(sum, sum.seconds.value_or(0), roof);
    add(layer.name + " " + layer.pass + ": " + layer.implementation, layer);
    all.flops += layer.flops;
    all.executed_flops += layer.executed_flops;
    all.bytes += layer.bytes;
  }
  add(stage != nullptr ? "all of " + stage->name : "all layers", all);
  return table_text({{"layer and pass: implementation"},
                     {"time", Align::right},
                     {"share", Align::right},
                     {"MFLOP", Align::right},
                     {"executed", Align::right},
                     {"GFLOP/s", Align::right},
                     {"GB/s", Align::right},
                     {"bound"},
                     {"of roof", Align::right}},
                    rows);
}

std::string totals_text(const Profile& profile) {
  const std::string roofline = profile.peak_flops && profile.peak_bytes_per_second
                                   ? std::format("Measured roofline: {} GFLOP/s and {} GB/s.\n",
                                                 number_text(*profile.peak_flops / giga),
                                                 number_text(*profile.peak_bytes_per_second / giga))
                                   : "";
  return roofline + std::format("The layers add up to {}: {} of the unprofiled step of {}.\n",
                                duration_text(profile.layers_seconds),
                                percent_text(profile.layers_seconds / profile.step_seconds),
                                duration_text(profile.step_seconds));
}

std::string layer_tables(const Profile& profile) {
  std::string text = profile.stages.empty() ? layer_table(profile, nullptr) + "\n" : "";
  for (const StageProfile& stage : profile.stages) {
    text += layer_table(profile, &stage) + "\n";
  }
  return text;
}

std::string generation_text(const Profile& profile) {
  std::string text;
  for (const StageProfile& stage : profile.stages) {
    text += std::format("  {}: {} in its layers, and {} unprofiled\n", stage.name,
                        duration_text(stage.layers_seconds), duration_text(stage.seconds));
  }
  if (!profile.decode) {
    return text;
  }
  const DecodeProfile& decode = *profile.decode;
  text += std::format("Decoding moves {} MB for each token, at {} GB/s.\n",
                      number_text(decode.bytes_per_token / mega),
                      number_text(decode.bytes_per_second / giga));
  const auto add = [&](const std::optional<double>& share, const std::optional<double>& peak,
                       const char* kind) {
    if (share && peak) {
      text += std::format("  {} of the {} GB/s measured for {}\n", percent_text(*share),
                          number_text(*peak / giga), kind);
    }
  };
  add(decode.share_of_bandwidth, profile.peak_bytes_per_second,
      "reading and writing (the roofline)");
  add(decode.share_of_read_bandwidth, profile.peak_read_bytes_per_second, "reading alone");
  return text;
}

}  // namespace

std::optional<Profile> profile_of(const CaseResult& result) {
  if (result.status != Status::ok || !result.plan) {
    return std::nullopt;
  }
  const Repeat& repeat = result.repeats.back();
  if (!repeat.unprofiled_step_seconds ||
      repeat.layer_seconds.size() != result.plan->kernels.size()) {
    return std::nullopt;
  }
  Profile profile{result.config.id, *repeat.unprofiled_step_seconds};
  if (repeat.roof) {
    profile.peak_flops = repeat.roof->flops_per_second;
    profile.peak_bytes_per_second = repeat.roof->bytes_per_second;
    profile.peak_read_bytes_per_second = repeat.roof->read_bytes_per_second;
  }
  const FlopCounts counts = check_flop_counts(result, repeat.layer_seconds, profile.step_seconds);
  if (!counts.doubt.empty()) {
    profile.notes.push_back(counts.doubt);
  }
  for (size_t i = 0; i < counts.layers.size(); ++i) {
    profile.layers.push_back(profile_layer(counts.layers[i], repeat.layer_seconds[i], repeat.roof));
    profile.layers_seconds += repeat.layer_seconds[i];
  }
  if (result.new_tokens) {
    add_stages(profile, result);
  }
  if (repeat.unmeasured.contains("roof")) {
    profile.notes.push_back("no roofline: " + repeat.unmeasured.at("roof"));
  }
  constexpr double notable_gap = 0.05;
  if (std::abs(profile.layers_seconds / profile.step_seconds - 1) > notable_gap) {
    profile.notes.emplace_back(
        "the layers are more than 5% off the unprofiled step: the machine was busy, or the kernels "
        "are so short that timing them one by one shows");
  }
  return profile;
}

LayerProfile profile_layer(const LayerResult& kernel, double seconds,
                           const std::optional<Roof>& roof) {
  LayerProfile layer{kernel.name,
                     kernel.pass,
                     seconds,
                     kernel.flops,
                     kernel.executed_flops.value_or(kernel.flops),
                     kernel.bytes,
                     kernel.implementation};
  if (!roof || seconds <= 0 || (layer.flops <= 0 && layer.bytes <= 0)) {
    return layer;
  }
  const double compute_seconds = layer.executed_flops / roof->flops_per_second;
  // Decoding writes next to nothing, and on some machines that alone lets it pass the roofline.
  const double read_rate = layer.pass == "decode" ? roof->read_bytes_per_second.value_or(0) : 0;
  const double memory_seconds = layer.bytes / std::max(roof->bytes_per_second, read_rate);
  if (memory_seconds > std::max(compute_seconds, roof_tolerance * seconds)) {
    layer.bound = "cache";
    return layer;
  }
  layer.bound = compute_seconds >= memory_seconds ? "compute" : "memory";
  layer.share_of_roof = std::max(compute_seconds, memory_seconds) / seconds;
  return layer;
}

std::string profiles_text(const std::vector<Profile>& profiles) {
  std::map<std::string, std::vector<std::string>> cases_with;
  for (const Profile& profile : profiles) {
    for (const std::string& note : profile.notes) {
      cases_with[note].push_back(profile.id);
    }
  }
  std::vector<std::string> parts;
  for (const Profile& profile : profiles) {
    std::string text = wrapped("", printable(profile.id), 2) + "\n" + layer_tables(profile) +
                       totals_text(profile) + generation_text(profile);
    for (const std::string& note : profile.notes) {
      text += cases_with[note].size() == 1 ? wrapped("note: ", note, 2) : "";
    }
    parts.push_back(std::move(text));
  }
  for (const auto& [note, ids] : cases_with) {
    if (ids.size() > 1) {
      const std::string which = ids.size() == profiles.size() ? "every case" : joined(ids, "; ");
      parts.push_back(wrapped("note on " + which + ": ", note, 2));
    }
  }
  return joined(parts, "\n");
}

bool profile_cases(Results& results, const RunContext& context,
                   const std::optional<std::filesystem::path>& out,
                   std::unique_ptr<Observer> progress) {
  require_no_findings(out, file_name);
  OutputFolder output(out, results.name);
  shorten_cases(results);
  for (CaseResult& result : results.cases) {
    result.config.trace = false;
  }
  std::vector<Profile> profiles;
  {
    Supervisor supervisor(results, context, output, *progress);
    supervisor.check_early(1);
    for (size_t index = 0; index < results.cases.size(); ++index) {
      supervisor.tune(index);
      supervisor.repeat(index, Task::profile);
      if (std::optional<Profile> profile = profile_of(results.cases[index])) {
        profiles.push_back(std::move(*profile));
      }
    }
  }
  progress.reset();
  print_message("\n");

  std::string text = profiles_text(profiles) + remarks_text(results);
  if (!profiles.empty()) {
    text += "\n" +
            paragraph("Profile: ", write_findings(output, file_name, pack(profiles), 0).string());
  }
  print_result(std::string_view(text).substr(text.starts_with('\n') ? 1 : 0));
  return profiles.size() == results.cases.size();
}

}  // namespace plugbench
