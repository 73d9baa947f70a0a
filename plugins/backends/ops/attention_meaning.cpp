// The errors of different keys, or queries, are independent, so their effects add as squares.
#include "plugins/backends/ops/attention_meaning.hpp"

#include <limits>
#include <numeric>
#include <unordered_map>

#include "plugins/backends/ops/attention.hpp"

namespace engine {
namespace {

// A sum of terms that are each a factor, with an error of its own, times an exact value.
struct WeightedSum {
  Sum sum;
  double squared_errors = 0;

  void add(Estimate factor, double value) {
    sum.add(factor.value * value);
    squared_errors += factor.tolerance * value * factor.tolerance * value;
  }
  [[nodiscard]] Estimate in(const Precision& precision) const {
    return {sum.value, precision.of(sum).tolerance + std::sqrt(squared_errors)};
  }
};

// A query is a row of [batch, heads, queries], and a key a row of [batch, key heads, keys].
class AttentionTerms {
 public:
  explicit AttentionTerms(const Operands& operands)
      : operands_(operands),
        queries_(operands.inputs[attention_input::q].shape[2]),
        keys_(operands.inputs[attention_input::k].shape[2]),
        group_(operands.inputs[attention_input::q].shape[1] /
               operands.inputs[attention_input::k].shape[1]),
        key_count_(operands.inputs[attention_input::key_count]
                       ? std::llround(operands.inputs[attention_input::key_count][0].value)
                       : keys_),
        scale_(operands.attributes.real("scale")),
        causal_(operands.attributes.boolean("causal")),
        dropout_(AttentionDropout::of(operands.attributes)),
        random_(dropout_.random.fork(operands.state.step)),
        rows_(operands.inputs.size()) {}

  Estimate y(int64_t query, int64_t column) {
    const Softmax& softmax = softmax_of(query);
    const int64_t first = first_key(query);
    const auto kept_value = [&](int64_t key) {
      return kept(query, key) * row(attention_input::v, key)[column];
    };
    WeightedSum total;
    for (int64_t i = 0; i < std::ssize(softmax.probabilities); ++i) {
      total.add({softmax.probabilities[i].value}, kept_value(first + i));
    }
    // An error in a score is also in the denominator.
    for (int64_t i = 0; i < std::ssize(softmax.probabilities); ++i) {
      const double error =
          softmax.probabilities[i].tolerance * (kept_value(first + i) - total.sum.value);
      total.squared_errors += error * error;
    }
    return total.in(operands_.precision);
  }

  Estimate log_sum(int64_t query) { return softmax_of(query).log_sum; }

  Estimate dq(int64_t query, int64_t column) {
    WeightedSum total;
    double mean_key = 0;
    for (int64_t key = first_key(query), end = key + keys_seen(query); key < end; ++key) {
      const Estimate chance = recomputed(query, key);
      const double value = scale_ * row(attention_input::k, key)[column];
      total.add(score_gradient(query, key, chance), value);
      mean_key += chance.value * value;
    }
    // All keys share this error.
    Estimate result = total.in(operands_.precision);
    result.tolerance += mean_gradient(query).tolerance * std::abs(mean_key);
    return result;
  }

  Estimate dk(int64_t key, int64_t column) {
    return over_queries(key, [&](int64_t query, WeightedSum& total) {
      total.add(score_gradient(query, key, recomputed(query, key)),
                scale_ * row(attention_input::q, query)[column]);
    });
  }

  Estimate dv(int64_t key, int64_t column) {
    return over_queries(key, [&](int64_t query, WeightedSum& total) {
      total.add(recomputed(query, key), kept(query, key) * row(attention_input::dy, query)[column]);
    });
  }

 private:
  struct Softmax {
    std::vector<Estimate> probabilities;
    Estimate log_sum;
  };
  static constexpr double hidden = -std::numeric_limits<double>::infinity();

  [[nodiscard]] int64_t first_key(int64_t query) const { return query / queries_ / group_ * keys_; }
  [[nodiscard]] int64_t keys_seen(int64_t query) const {
    const int64_t later = causal_ ? queries_ - 1 - query % queries_ : 0;
    return std::clamp<int64_t>(key_count_ - later, 0, keys_);
  }
  [[nodiscard]] int64_t score_index(int64_t query, int64_t key) const {
    return query * keys_ + key % keys_;
  }
  [[nodiscard]] double kept(int64_t query, int64_t key) const {
    return random_.uniform(dropout_.first_index + score_index(query, key)) >= dropout_.rate
               ? 1 / (1 - double{dropout_.rate})
               : 0;
  }

  // Each is read only once.
  const std::vector<double>& row(size_t input, int64_t index) {
    const Operand& operand = operands_.inputs[input];
    const int64_t width = operand.shape[3];
    std::vector<double>& values = rows_[input][index];
    for (auto i = std::ssize(values); i < width; ++i) {
      values.push_back(operand[index * width + i].value);
    }
    return values;
  }

  // A kernel may round the factors, or the result, to the narrow type.
  [[nodiscard]] Estimate dot(const std::vector<double>& a, const std::vector<double>& b) const {
    Sum total;
    for (size_t i = 0; i < a.size(); ++i) {
      total.add(a[i] * b[i]);
    }
    return {total.value, total.in_fp32().tolerance + 4 * operands_.precision.unit() * total.size()};
  }

  Estimate score(int64_t query, int64_t key) {
    const Operand& mask = operands_.inputs[attention_input::mask];
    double added = mask[score_index(query, key)].value;
    if (mask && operands_.attributes.boolean("mask_selects")) {
      added = added != 0 ? 0 : hidden;
    }
    if (added == hidden) {
      return {hidden};
    }
    const Estimate product = dot(row(attention_input::q, query), row(attention_input::k, key));
    const double value = scale_ * product.value + added;
    return {value, std::abs(scale_) * product.tolerance + few_units * std::abs(value)};
  }

  static Estimate probability(Estimate score, double log_sum) {
    const double value = std::exp(score.value - log_sum);
    const double reach = score.tolerance + few_units * (1 + std::abs(log_sum));
    return {value, std::exp(score.value - log_sum + reach) - value};
  }

  const Softmax& softmax_of(int64_t query) {
    if (std::exchange(last_query_, query) == query) {
      return last_;
    }
    last_ = {};
    double largest = hidden;
    for (int64_t key = first_key(query), end = key + keys_seen(query); key < end; ++key) {
      const double value = last_.probabilities.emplace_back(score(query, key)).value;
      largest = value > largest || std::isnan(value) ? value : largest;
    }
    if (largest == hidden) {
      return last_ = {};
    }
    Sum total;
    for (const Estimate& each : last_.probabilities) {
      total.add(std::exp(each.value - largest));
    }
    double squared_errors = 0;
    for (Estimate& each : last_.probabilities) {
      each = probability(each, largest);
      each = {each.value / total.value, each.tolerance / total.value};
      squared_errors += each.tolerance * each.tolerance;
    }
    const Estimate denominator = operands_.precision.of(total);
    last_.log_sum = {largest + std::log(total.value), std::sqrt(squared_errors) +
                                                          denominator.tolerance / total.value +
                                                          few_units * std::abs(largest)};
    return last_;
  }

  // The backward pass takes y and log_sums as given, so they need not fit the other operands.
  Estimate recomputed(int64_t query, int64_t key) {
    return probability(score(query, key), row(attention_input::log_sums, query)[0]);
  }

  // The mean of the gradients of a query's probabilities, weighted by them.
  Estimate mean_gradient(int64_t query) {
    const auto [place, is_new] = mean_gradients_.try_emplace(query);
    if (is_new) {
      place->second = dot(row(attention_input::dy, query), row(attention_input::y, query));
    }
    return place->second;
  }

  Estimate score_gradient(int64_t query, int64_t key, Estimate chance) {
    const Estimate own = dot(row(attention_input::dy, query), row(attention_input::v, key));
    const Estimate mean = mean_gradient(query);
    const double factor = kept(query, key);
    const double excess = factor * own.value - mean.value;
    return {chance.value * excess, chance.tolerance * std::abs(excess) +
                                       chance.value * (factor * own.tolerance + mean.tolerance)};
  }

  template <class Add>
  Estimate over_queries(int64_t key, const Add& add) {
    WeightedSum total;
    const int64_t first = key / keys_ * group_ * queries_;
    for (int64_t query = first; query < first + group_ * queries_; ++query) {
      if (key % keys_ < keys_seen(query)) {
        add(query, total);
      }
    }
    return total.in(operands_.precision);
  }

  const Operands& operands_;
  int64_t queries_;
  int64_t keys_;
  int64_t group_;
  int64_t key_count_;
  double scale_;
  bool causal_;
  AttentionDropout dropout_;
  pb::Random random_;
  std::vector<std::unordered_map<int64_t, std::vector<double>>> rows_;
  std::unordered_map<int64_t, Estimate> mean_gradients_;
  int64_t last_query_ = -1;
  Softmax last_;
};

}  // namespace

Meaning attention_meaning(const Operands& operands) {
  return [terms = std::make_shared<AttentionTerms>(operands), width = operands.results[0].shape[3]](
             size_t result, int64_t index) {
    return result == 0 ? terms->y(index / width, index % width) : terms->log_sum(index);
  };
}

Meaning attention_gradient_meaning(const Operands& operands) {
  return [terms = std::make_shared<AttentionTerms>(operands), &operands](size_t result,
                                                                         int64_t index) {
    constexpr std::array gradients{&AttentionTerms::dq, &AttentionTerms::dk, &AttentionTerms::dv};
    const int64_t width = operands.results[result].shape[3];
    return std::invoke(gradients.at(result), *terms, index / width, index % width);
  };
}

// Each head costs a pass over its operands, so long ones are met in only three: the first, the
// last, and one at random.
std::vector<int64_t> attention_samples(const Operands& operands, size_t result,
                                       const Sampler& usual) {
  constexpr int64_t most_read = int64_t{1} << 17;
  if (pb::element_count(operands.inputs[attention_input::q].shape) <= most_read &&
      pb::element_count(operands.inputs[attention_input::k].shape) <= most_read) {
    return usual({});
  }
  const Shape& shape = operands.results[result].shape;
  const int64_t heads = shape[0] * shape[1];
  const int64_t in_head = shape[2] * shape[3];
  std::vector<int64_t> samples = usual({});
  const int64_t any = std::accumulate(samples.begin(), samples.end(), int64_t{0}) / in_head % heads;
  for (int64_t& sample : samples) {
    const int64_t head = sample / in_head;
    sample += head == 0 || head == heads - 1 ? 0 : (any - head) * in_head;
  }
  return samples;
}

// The scores then have a deviation of about 1, and each query's probabilities a sum of about 1.
void attention_ranges(const Call& call, std::vector<Range>& ranges) {
  const Shape& k = call.inputs[attention_input::k].shape;
  const auto keys = static_cast<double>(k[2]);
  const double usual_deviation =
      std::abs(call.attributes.real("scale")) * std::sqrt(static_cast<double>(k[3])) / 3;
  const double bound = 1 / std::sqrt(std::max(usual_deviation, 1.0 / 64));
  // The three are often views of one buffer.
  ranges[attention_input::q] = ranges[attention_input::k] =
      ranges[attention_input::v] = {-bound, bound};
  ranges[attention_input::key_count] = {std::ceil(keys / 2), keys + 1};
  if (ranges.size() > attention_input::log_sums) {
    ranges[attention_input::log_sums] = {std::log(keys), std::log(keys) + 1};
  }
}

}  // namespace engine
