#include "plugins/backends/oracle/sample_batch.hpp"

#include "plugins/backends/oracle/values.hpp"

namespace oracle {
namespace {

constexpr int64_t wanted_rows = 128;

// With padding, and in a classifier, that many rows would take more tokens than these.
constexpr int64_t most_padded_rows = 512;
constexpr int64_t most_tokens = 8192;

// Whether the first output has a row for each token.
bool has_token_rows(const engine::Graph& graph) {
  const pb::Shape& shape = graph.outputs.front().shape;
  return graph.new_tokens > 0 || (shape.size() == 3 && shape[1] == graph.sample_tokens);
}

void set_element(void* values, PbType type, int64_t index, float value) {
  pb::dispatch<float, double, pb::Float16, pb::Bfloat16, uint8_t, int32_t, int64_t>(
      type, [&]<class T>(T) { static_cast<T*>(values)[index] = T(value); });
}

// Which of the batch's tokens `attention_mask` keeps.
class TokenMask {
 public:
  TokenMask(const engine::Graph& graph, int64_t batch, const PbTensor* given,
            engine::Device& device)
      : length_(graph.sample_tokens) {
    const auto field = std::ranges::find(graph.fields, "attention_mask", &pb::Field::name);
    if (field == graph.fields.end() || field->shape != pb::Shape{length_}) {
      return;
    }
    std::vector<std::byte> bytes(batch * length_ * pb::size_of(field->type));
    device.copy_out(bytes.data(), given[field - graph.fields.begin()].data, bytes.size());
    for (int64_t i = 0; i < batch * length_; ++i) {
      kept_.push_back(element_of(bytes.data(), field->type, i) != 0);
    }
  }

  [[nodiscard]] bool keeps(int64_t sample, int64_t token) const {
    return kept_.empty() || kept_[sample * length_ + token];
  }
  // A sample's first token that is kept, and the place after its last.
  [[nodiscard]] std::pair<int64_t, int64_t> span(int64_t sample) const {
    int64_t first = 0;
    int64_t end = length_;
    for (; first < end && !keeps(sample, first); ++first) {
    }
    for (; first < end && !keeps(sample, end - 1); --end) {
    }
    return {first, end};
  }

 private:
  int64_t length_;
  std::vector<bool> kept_;
};

}  // namespace

// Takes `read_` tokens of each sample from its start, and `added_` generated ones.
void SampleBatch::choose_tokens(const engine::Graph& graph, int64_t batch, const PbTensor* given,
                                engine::Device& device) {
  const TokenMask mask(graph, batch, given, device);
  read_ = 1;
  for (int64_t sample = 0; sample < batch; ++sample) {
    const auto [first, end] = mask.span(sample);
    read_ = std::clamp(end - first, read_, wanted_rows);
  }
  const int64_t lacking = (wanted_rows + batch - 1) / batch - read_;
  added_ = graph.prompt_field.empty() ? 0 : std::clamp<int64_t>(lacking, 0, graph.new_tokens);
  for (; samples_ < batch && std::ssize(kept_) < most_padded_rows &&
         std::ranges::count(kept_, true) < wanted_rows;
       ++samples_) {
    starts_.push_back(std::min(mask.span(samples_).first, graph.sample_tokens - read_));
    for (int64_t i = 0; i < read_ + added_; ++i) {
      kept_.push_back(i >= read_ || mask.keeps(samples_, starts_.back() + i));
    }
  }
}

SampleBatch::SampleBatch(const engine::Graph& graph, int64_t batch, const PbTensor* given,
                         engine::Device& device, const Generate& generate) {
  const int64_t length = graph.sample_tokens;
  const bool by_token = has_token_rows(graph);
  if (by_token) {
    choose_tokens(graph, batch, given, device);
  } else {
    samples_ = std::min({batch, wanted_rows, most_tokens / (length + 1) + 1});
  }
  const std::vector<float> generated = added_ > 0 ? generate() : std::vector<float>();
  info_ = {samples_, graph.fields};
  for (pb::Field& field : info_.fields) {
    const int64_t size = pb::size_of(field.type);
    const int64_t had = pb::element_count(field.shape);
    const bool of_tokens = by_token && field.shape == pb::Shape{length};
    field.shape = of_tokens ? pb::Shape{read_ + added_} : field.shape;
    const int64_t count = pb::element_count(field.shape);
    const int64_t copied = of_tokens ? read_ : count;
    std::vector<std::byte> bytes(samples_ * count * size);
    const auto* source = static_cast<const std::byte*>(given[fields_.size()].data);
    for (int64_t sample = 0; sample < samples_; ++sample) {
      std::byte* row = &bytes[sample * count * size];
      const int64_t first = sample * had + (of_tokens ? starts_[sample] : 0);
      device.copy_out(row, source + first * size, copied * size);
      // Any other field of tokens is a mask.
      for (int64_t i = copied; i < count; ++i) {
        const bool is_prompt = field.name == graph.prompt_field;
        set_element(row, field.type, i,
                    is_prompt ? generated[sample * graph.new_tokens + i - copied] : 1);
      }
    }
    fields_.emplace_back().data = memory_.emplace_back(allocate(device, bytes.size())).get();
    device.copy_in(fields_.back().data, bytes.data(), bytes.size());
  }
}

}  // namespace oracle
