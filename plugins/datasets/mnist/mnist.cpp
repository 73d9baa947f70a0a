// MNIST, and the sets that share its files' names and format. A split is held in memory as bytes.
#include <algorithm>
#include <plugbench/dataset.hpp>
#include <plugbench/downloads.hpp>

#include "idx.hpp"
#include "locate.hpp"

namespace {

constexpr int64_t classes = 10;

class Mnist {
 public:
  explicit Mnist(const pb::DatasetRequest& request) {
    const mnist::SplitFiles files = mnist::locate(request.options.text("root"), request.split);
    mnist::IdxFile images(files.images, 3, "images");
    mnist::IdxFile labels(files.labels, 1, "labels");
    if (images.shape()[0] != labels.shape()[0]) {
      throw pb::Error("the counts disagree: " + files.images.string() + " has " +
                      std::to_string(images.shape()[0]) + " images, but " + files.labels.string() +
                      " has " + std::to_string(labels.shape()[0]) +
                      " labels; take both from the same split");
    }
    labels_ = labels.read_values();
    const auto stray = std::ranges::find_if(labels_, [](int label) { return label >= classes; });
    if (stray != labels_.end()) {
      throw pb::Error(files.labels.string() + ": sample " +
                      std::to_string(stray - labels_.begin()) + " has the label " +
                      std::to_string(*stray) +
                      ", outside the range 0 to 9; for other classes use the tensors dataset");
    }
    pixels_ = images.read_values();
    shape_ = {1, images.shape()[1], images.shape()[2]};
  }

  static bool has_test_split(const pb::Options& /*options*/) { return true; }

  [[nodiscard]] pb::DatasetInfo info() const {
    return {std::ssize(labels_),
            {{"input", pb::uint8, shape_, 0, 1.0 / 255}, pb::labels("target", classes)}};
  }

  void fill(const pb::Context& /*context*/, const pb::Fill& fill) const {
    fill.begin_stage("read");
    const int64_t width = fill.field(0).row_count();
    auto* pixels = fill.field(0).data<uint8_t>();
    auto* labels = fill.field(1).data<int64_t>();
    for (int64_t row = 0; row < fill.rows(); ++row) {
      labels[row] = labels_.at(static_cast<size_t>(fill.sample(row)));
      const auto image = pixels_.begin() + fill.sample(row) * width;
      std::copy(image, image + width, pixels + row * width);
    }
  }

 private:
  mnist::Bytes pixels_;
  mnist::Bytes labels_;
  pb::Shape shape_;
};

// The address, sizes and checksums are those in TensorFlow Datasets' url_checksums/mnist.txt.
PbInterface published_files() {
  static const pb::Downloads files(
      "https://storage.googleapis.com/cvdf-datasets/mnist",
      {{"train-images-idx3-ubyte.gz", 9912422,
        "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609"},
       {"train-labels-idx1-ubyte.gz", 28881,
        "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c"},
       {"t10k-images-idx3-ubyte.gz", 1648877,
        "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6"},
       {"t10k-labels-idx1-ubyte.gz", 4542,
        "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6"}});
  return files.offer();
}

}  // namespace

PB_PLUGIN("mnist", "1.0",
          pb::dataset<Mnist>("mnist", "MNIST or Fashion-MNIST, from IDX files")
              .option(pb::path("root", "the folder that holds the files, gzipped or not")
                          .defaults_to("~/.cache/plugbench/mnist"))
              .offers(published_files())
              .defaults("{pipeline: {mode: prefetch, shuffle: true}}"))
