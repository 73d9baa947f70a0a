#include "core/base/text/block_names.hpp"

#include <doctest/doctest.h>

namespace plugbench {
namespace {

TEST_CASE("a block's number is found in dotted names and in paths") {
  CHECK(without_block_number("h.11.mlp.0") == "h.*.mlp.0");
  CHECK(without_block_number("3.conv") == "*.conv");
  CHECK(without_block_number("/encoder/layer.10/ln_1/Add_2") == "/encoder/layer.*/ln_1/Add_2");
  CHECK(without_block_number("/layer1/layer1.0/conv1/Conv") == "/layer1/layer1.*/conv1/Conv");
  CHECK(without_block_number("/layers/layer_3/ln_1/Add") == "/layers/layer_*/ln_1/Add");
  for (const std::string name : {"node_conv2d_3", "features.3", "conv3_1.relu", "/fc1/Gemm", ""}) {
    CHECK(without_block_number(name) == name);
  }
}

TEST_CASE("layers that are numbered through share a name, and places in a network do not") {
  CHECK(without_layer_count("node_conv2d_31") == "node_conv2d*");
  CHECK(without_layer_count("node_conv2d") == "node_conv2d*");
  CHECK(without_layer_count("conv3_1") == "conv3_1*");
  CHECK(without_layer_count("_1") == "_1*");
  CHECK(without_layer_count("12") == "12*");
}

}  // namespace
}  // namespace plugbench
