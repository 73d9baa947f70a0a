// A recommender after DLRM. `input` holds real features, `categories` an integer for each embedding
// table, and `target` is 1 for a click and else 0.
#include <plugbench/network.hpp>

namespace {

pb::Node mlp(pb::Graph& g, pb::Node x, const pb::Shape& widths, const std::string& name) {
  for (size_t i = 0; i < widths.size(); ++i) {
    x = g.relu(g.dense(x, widths[i], name + "." + std::to_string(i)));
  }
  return x;
}

// The dot product of each pair of vectors, from [batch, vectors, width] to [batch, pairs].
pb::Node interact(pb::Graph& g, pb::Node vectors) {
  const int64_t count = g.shape(vectors)[1];
  std::vector<int64_t> pairs;  // the places below the diagonal
  for (int64_t row = 1; row < count; ++row) {
    for (int64_t column = 0; column < row; ++column) {
      pairs.push_back(row * count + column);
    }
  }
  const pb::Node products = g.matmul(vectors, g.transpose(vectors, {0, 2, 1}), "products");
  const pb::Node places = g.integer_constant({count * (count - 1) / 2}, pairs);
  return g.gather(g.flatten(products), places, pb::Spec("pairs").axis(1));
}

void describe(pb::Graph& g, const pb::Options& options) {
  const pb::Node dense = mlp(g, g.input("input"), options.integers("bottom"), "bottom");
  const int64_t width = g.shape(dense).back();
  const pb::Shape tables = options.integers("tables");
  const pb::Node categories = g.input("categories");
  if (const pb::Shape shape = g.shape(categories);
      shape != pb::Shape{shape[0], static_cast<int64_t>(tables.size())}) {
    throw pb::Error("'categories' is " + pb::to_string(shape) + "; give 'tables' a size for each");
  }
  std::vector<pb::Node> vectors{g.reshape(dense, {-1, 1, width})};
  for (const pb::Node column : g.split(categories, 1, g.shape(categories)[1])) {
    const size_t table = vectors.size() - 1;
    pb::Spec spec("tables." + std::to_string(table));
    vectors.push_back(g.embedding(column, tables[table], width, spec.weights(pb::uniform(0.05))));
  }
  pb::Node x = g.concat({dense, interact(g, g.concat(vectors))});
  x = mlp(g, x, options.integers("top"), "top");
  const pb::Node click = g.sigmoid(g.dense(x, 1, "head"));
  const pb::Node clicked = g.reshape(g.cast(g.input("target"), "real"), {-1, 1});
  g.minimize(g.binary_cross_entropy(click, clicked));
  // Accuracy takes the largest of a sample's outputs, so each of the two classes needs one.
  g.output("probabilities", g.concat({g.subtract(g.scalar(1), click), click}));
}

pb::Option sizes(const char* name, const char* help, const char* usual) {
  return pb::integers(name, help).at_least(1).defaults_to(usual);
}

}  // namespace

PB_PLUGIN("dlrm", "1.0",
          pb::network<describe>("dlrm", "a recommender: embeddings, their dot products and MLPs")
              .option(sizes("tables", "the rows of each", "[100000, 10000, 1000, 100]"))
              .option(sizes("bottom", "widths; the last is also the tables'", "[512, 256, 64]"))
              .option(sizes("top", "widths", "[512, 256]"))
              .usual_input({13}, 2)
              .defaults("{batch_size: 2048, optimizer: {type: sgd, learning_rate: 0.1}, "
                        "dataset: {type: synthetic, categories: [100000, 10000, 1000, 100]}}"))
