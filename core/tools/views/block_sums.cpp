#include "core/tools/views/block_sums.hpp"

#include "core/base/text/block_names.hpp"

namespace plugbench {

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
    sum.name = name_of_blocks(layer.name, ++blocks[place->second]);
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
