#include "core/tools/views/block_sums.hpp"

#include "core/base/text/units.hpp"

namespace plugbench {
namespace {

// With a star for the first part that is a number. A number at the end is a layer's, not a block's.
std::string without_block_number(std::string name) {
  for (size_t start = 0, dot = 0; (dot = name.find('.', start)) != std::string::npos;
       start = dot + 1) {
    if (dot > start && name.find_first_not_of("0123456789", start) == dot) {
      return name.replace(start, dot - start, "*");
    }
  }
  return name;
}

}  // namespace

std::vector<LayerResult> sum_over_blocks(const std::vector<LayerResult>& layers) {
  using Kind = std::tuple<std::string, std::string, std::string, double, double>;
  std::map<std::pair<std::string, Kind>, size_t> seen;  // in one layer, which may have several
  std::map<std::pair<Kind, size_t>, size_t> places;
  std::vector<LayerResult> sums;
  std::vector<int64_t> blocks;
  for (const LayerResult& layer : layers) {
    const Kind kind{without_block_number(layer.name), layer.pass, layer.implementation, layer.flops,
                    layer.bytes};
    const auto [place, is_new] =
        places.try_emplace({kind, seen[{layer.name, kind}]++}, sums.size());
    if (is_new) {
      sums.push_back(layer);
      blocks.push_back(1);
      continue;
    }
    LayerResult& sum = sums[place->second];
    sum.name = std::get<0>(kind) + " (" + counted(++blocks[place->second], "block") + ")";
    sum.executed_flops =
        sum.executed_flops.value_or(sum.flops) + layer.executed_flops.value_or(layer.flops);
    sum.flops += layer.flops;
    sum.bytes += layer.bytes;
    if (layer.seconds) {
      sum.seconds = sum.seconds.value_or(0) + *layer.seconds;
    }
  }
  return sums;
}

}  // namespace plugbench
