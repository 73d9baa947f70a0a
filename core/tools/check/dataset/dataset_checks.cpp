// The checks of a dataset.
#include <algorithm>
#include <ctime>
#include <format>
#include <latch>
#include <map>
#include <set>
#include <thread>

#include "core/base/system/process/signals.hpp"
#include "core/tools/check/dataset/test_dataset.hpp"

namespace plugbench::check {
namespace {

bool generates_on_cpu(const Subject& subject) {
  const PbDatasetInterface table = dataset_table(subject);
  return table.generate != nullptr && (table.device_types & PB_DEVICE_BIT(PB_DEVICE_CPU)) != 0;
}

// Ends the check as not run if the files are absent.
TestDataset open_training(const Subject& subject, bool validates = false) {
  try {
    return {subject, subject.config.dataset.options, PB_SPLIT_TRAIN, validates};
  } catch (const pb::Error& error) {
    if (error.status() == PB_NOT_FOUND) {
      finish_check(
          not_run(std::string(error.what()) + "\nname its files with --set dataset.OPTION=PATH"));
    }
    throw;
  }
}

// The training split, and the test split where its files are there.
std::vector<TestDataset> open_splits(const Subject& subject, bool validates = false) {
  const pb::Options& options = subject.config.dataset.options;
  std::vector splits{open_training(subject, validates)};
  if (has_test_split(subject, options)) {
    catch_status(PB_NOT_FOUND,
                 [&] { splits.emplace_back(subject, options, PB_SPLIT_TEST, validates); });
  }
  return splits;
}

// How many rows make a few megabytes.
int64_t affordable_rows(const TestDataset& split) {
  constexpr int64_t budget_bytes = int64_t{1} << 24;
  int64_t row_bytes = 0;
  for (const pb::Field& field : split.info.fields) {
    row_bytes += pb::element_count(field.shape) * pb::size_of(field.type);
  }
  return budget_bytes / row_bytes;
}

// Calls `body` with batches of consecutive samples from all over a split, still to be filled.
void for_each_batch(const TestDataset& split,
                    const std::function<void(const GuardedBatch&, int64_t first)>& body) {
  constexpr int64_t most_batches = 256;
  const int64_t batches = std::clamp<int64_t>(affordable_rows(split) / batch_rows, 2, most_batches);
  const int64_t stride = std::max(batch_rows, split.info.length / batches);
  GuardedBatch batch(split.info, split.samples(0));
  for (int64_t first = 0; first < split.info.length; first += stride, ++batch.index) {
    batch.assign(split.samples(first));
    body(batch, first);
  }
}

// The training split and one batch's samples. The batch is larger than the usual tiles and scratch
// arrays, and a multiple of none of them.
std::pair<TestDataset, Samples> open_for_large_batch(const Subject& subject) {
  const auto rows =
      std::clamp<int64_t>(affordable_rows(open_training(subject)) | 1, batch_rows, 1031);
  const TestDataset split(subject, subject.config.dataset.options, PB_SPLIT_TRAIN, false, rows);
  report_condition("with a batch of " + std::to_string(rows));
  return {split, split.samples(0, rows)};
}

// The values that each sample had when it was first filled.
struct SampleHistory {
  // Fills these samples, and names the first row that differs from its first values, if any. The
  // batch starts as zeros, so that an unwritten element fails only the check of buffers.
  std::optional<std::string> fill(const TestDataset& split, const Samples& samples) {
    const GuardedBatch batch(split.info, samples);
    split.fill(batch);
    for (int64_t row = 0; row < batch.samples.count(); ++row) {
      for (size_t field = 0; field < batch.fields.size(); ++field) {
        const std::span<const uint8_t> bytes = batch.row(field, row);
        values.try_emplace({batch.samples.as<int64_t>()[row], field}, bytes.begin(), bytes.end());
      }
    }
    return difference(batch);
  }

  // For samples that have all been filled before. It may run on several threads.
  [[nodiscard]] std::optional<std::string> difference(const GuardedBatch& batch) const {
    for (int64_t row = 0; row < batch.samples.count(); ++row) {
      const int64_t sample = batch.samples.as<int64_t>()[row];
      for (size_t field = 0; field < batch.fields.size(); ++field) {
        if (!std::ranges::equal(batch.row(field, row), values.at({sample, field}))) {
          return std::format("{} of sample {}", batch.fields[field].name(), sample);
        }
      }
    }
    return std::nullopt;
  }

  std::map<std::pair<int64_t, size_t>, Bytes> values;  // by sample and field
};

Finding check_slots(const Subject& subject) {
  const PbDatasetInterface table = dataset_table(subject);
  check_filled(
      "its table", "PB_DATASET_INTERFACE_SIZE",
      {{"open", table.open}, {"close", table.close}, {"info", table.info}, {"fill", table.fill}});
  if (table.generate != nullptr && table.device_types == 0) {
    return failed("it has 'generate' and no 'device_types', so the host would never call it",
                  "set device_types, as to PB_DEVICE_BIT(PB_DEVICE_CPU)");
  }
  return passed();
}

Finding check_lifecycle(const Subject& subject) {
  const auto alike = [](const pb::Field& a, const pb::Field& b) {
    return a.name == b.name && a.type == b.type && a.shape == b.shape && a.scale == b.scale;
  };
  const auto use = [](const TestDataset& split) {
    for (const int64_t epoch : {0, 1}) {
      split.fill({split.info, split.wrapping_samples()}, epoch);
    }
    split.report();
  };
  std::vector<TestDataset> splits = open_splits(subject, true);
  const pb::DatasetInfo first = splits.front().info;
  if (!std::ranges::equal(first.fields, splits.back().info.fields, alike)) {
    return failed("the fields of its test split are not those of its training split",
                  "give both the same names, types, shapes and scales, in the same order");
  }
  const bool lacks_test =
      splits.size() == 1 && has_test_split(subject, subject.config.dataset.options);
  std::ranges::for_each(splits, use);
  report_condition("while it was open twice");
  const TestDataset second = open_training(subject);
  splits.clear();
  report_condition("after another of its objects was closed");
  use(second);
  if (second.info.length != first.length ||
      !std::ranges::equal(first.fields, second.info.fields, alike)) {
    return failed("it gave another length or other fields",
                  "keep all state in the object that 'open' makes, and none in globals");
  }
  return lacks_test ? not_run(
                          "no fault was found, but the files of its test split are absent\nname "
                          "them with --set dataset.OPTION=PATH")
                    : passed();
}

Finding check_errors(const Subject& subject) {
  const auto open = [&](const pb::Options& options) {
    static_cast<void>(TestDataset(subject, options, PB_SPLIT_TRAIN));
    if (has_test_split(subject, options)) {
      static_cast<void>(TestDataset(subject, options, PB_SPLIT_TEST));
    }
  };
  return check_boundary_options(subject, subject.components.dataset, subject.config.dataset.options,
                                open);
}

Finding check_buffers(const Subject& subject) {
  // `generate` takes only consecutive samples.
  const auto check_batch = [&](const TestDataset& split, const GuardedBatch& batch,
                               bool consecutive, int64_t epoch = 0) {
    const std::vector<Operand> operands =
        operands_of(batch.fields, Access::overwrite,
                    {{&batch.samples, Access::read}, {&batch.groups, Access::update}});
    check_access("'fill'", operands, [&] { split.fill(batch, epoch); });
    if (consecutive && generates_on_cpu(subject)) {
      check_access("'generate'", operands, [&] { split.generate(batch); });
    }
  };
  for (const TestDataset& split : open_splits(subject)) {
    for (const Samples& samples : {split.scattered_samples(), split.wrapping_samples()}) {
      const GuardedBatch batch(split.info, samples);
      check_batch(split, batch, samples == split.wrapping_samples());
      check_batch(split, batch, false, 1);
    }
    for_each_batch(split, [&](const GuardedBatch& batch, int64_t first) {
      report_condition("in a batch that starts at sample " + std::to_string(first));
      check_batch(split, batch, false);
    });
    report_condition("");
  }
  const auto [split, samples] = open_for_large_batch(subject);
  check_batch(split, {split.info, samples}, true);
  return passed();
}

void check_field(const pb::Field& field, const GuardedBuffer& values, const Samples& samples) {
  const int64_t width = pb::element_count(field.shape);
  if (const std::optional<int64_t> stray = values.first_not_finite()) {
    fail_check(std::format("sample {} has a value that is not finite in {}",
                           samples[*stray / width], values.name()),
               "one such value makes every later loss NaN; replace it, or refuse the file");
  }
  const bool may_ignore = field.name == "target" && !field.shape.empty();
  for (int64_t i = 0; field.classes > 0 && i < values.count(); ++i) {
    if (const int64_t label = values.as<int64_t>()[i];
        (label < 0 || label >= field.classes) && (!may_ignore || label != ignored_label)) {
      fail_check(std::format("sample {} has the label {} in {}, whose labels run from 0 to {}",
                             samples[i / width], label, values.name(), field.classes - 1),
                 "count labels from 0, and declare enough classes for them");
    }
  }
}

Finding check_values(const Subject& subject) {
  for (const TestDataset& split : open_splits(subject)) {
    std::set<int64_t> seen_groups;
    int64_t last_group = 0;
    for_each_batch(split, [&](const GuardedBatch& batch, int64_t first) {
      split.fill(batch);
      for (size_t i = 0; i < batch.fields.size(); ++i) {
        check_field(split.info.fields[i], batch.fields[i], split.samples(first));
      }
      for (int64_t row = 0; row < std::min(batch_rows, split.info.length - first); ++row) {
        const int64_t group = batch.groups.as<int64_t>()[row];
        if (!seen_groups.insert(group).second && group != last_group) {
          fail_check(
              std::format("sample {} returns to the group {}, which had ended", first + row, group),
              "number the samples so that those of one group follow one another");
        }
        last_group = group;
      }
    });
  }
  return passed();
}

Finding check_variety(const Subject& subject) {
  // With fewer different bytes, as in a one-hot vector or a blank picture, two may match by chance.
  constexpr size_t detailed_bytes = 12;
  std::set<std::string> trained_on;
  for (const TestDataset& split : open_splits(subject)) {
    const std::vector<pb::Field>& fields = split.info.fields;
    const auto named = std::ranges::find(fields, "input", &pb::Field::name);
    const auto field = static_cast<size_t>(named != fields.end() ? named - fields.begin() : 0);
    size_t count = 0;
    size_t detailed_count = 0;
    std::set<std::string> inputs;  // their digests
    std::set<std::string> detailed;
    for_each_batch(split, [&](const GuardedBatch& batch, int64_t first) {
      split.fill(batch);
      for (int64_t row = 0; row < std::min(batch_rows, split.info.length - first); ++row, ++count) {
        const std::span<const uint8_t> bytes = batch.row(field, row);
        const std::string& digest = *inputs.insert(digest_of(bytes)).first;
        if (std::set(bytes.begin(), bytes.end()).size() >= detailed_bytes) {
          ++detailed_count;
          detailed.insert(digest);
        }
      }
    });
    if ((count > 1 && inputs.size() == 1) || detailed.size() * 4 < detailed_count) {
      return failed(
          std::format(
              "among {} samples from all over a split, the field '{}' takes only {} value{}", count,
              fields[field].name, inputs.size(), inputs.size() == 1 ? "" : "s"),
          "make each row from its own sample, the fill's 'samples[row]', and give the "
          "number of different samples as the length");
    }
    const auto seen = static_cast<size_t>(std::ranges::count_if(
        detailed, [&](const std::string& input) { return trained_on.contains(input); }));
    if (seen * 2 > detailed.size() && (split.info.flags & PB_DATASET_RANDOM) == 0) {
      return failed(std::format("{} of {} samples of its test split are training samples", seen,
                                detailed.size()),
                    "let the request's 'split' choose other samples, or have no test split");
    }
    trained_on = inputs;
  }
  return passed();
}

Finding check_leaks(const Subject& subject) {
  for (const TestDataset& split : open_splits(subject)) {
    const GuardedBatch batch(split.info, split.scattered_samples());
    check_no_leak("'fill'", [&] { split.fill(batch); });
    if (generates_on_cpu(subject)) {
      check_no_leak("'generate'", [&] { split.generate(batch); });
    }
  }
  return passed();
}

Finding check_repeatability(const Subject& subject) {
  Finding finding;
  SampleHistory history;
  const auto expect_same = [&](const TestDataset& split, const Samples& samples, const char* when) {
    if (const std::optional<std::string> row = history.fill(split, samples)) {
      fail_check(*row + " changed " + when,
                 "a row may depend only on the seed, its sample, and the fill's epoch and batch; "
                 "draw from pb::Random by those, and keep no stream or cursor");
    }
  };
  const std::vector<TestDataset> splits = open_splits(subject);
  const std::vector<TestDataset> reopened = open_splits(subject);
  for (size_t i = 0; i < std::min(splits.size(), reopened.size()); ++i) {
    const Samples samples = splits[i].scattered_samples();
    expect_same(splits[i], samples, "from one row of a batch to another");
    expect_same(splits[i], samples, "when the same batch was filled again");
    expect_same(reopened[i], samples, "when the dataset was opened again with the same seed");
    expect_same(splits[i], {samples.rbegin(), samples.rend()}, "with the order of the rows");
    expect_same(splits[i], splits[i].samples(samples[1]), "with the other samples in its batch");
    expect_same(splits[i], samples, "after other batches were filled");
    for (const auto& [key, bytes] : std::exchange(history.values, {})) {
      finding.digest = digest_of(bytes, finding.digest);
    }
  }
  const auto [split, samples] = open_for_large_batch(subject);
  history.fill(split, samples);
  expect_same(split, {samples.rbegin(), samples.rend()}, "with the order of the rows");
  report_condition("");
  return finding;
}

// Each thread fills its own batch over and over, long enough to be interrupted in mid-call many
// times even on one core. The object is fresh, so that whatever it sets up lazily races too.
Finding check_threads(const Subject& subject) {
  constexpr int64_t thread_count = 4;
  constexpr std::clock_t duration = CLOCKS_PER_SEC * 2 / 5;
  constexpr int least_rounds = 2;
  constexpr const char* remedy =
      "'fill' runs on several threads at once; keep scratch space and file positions in the call, "
      "and set up shared state in 'open' or under std::call_once";
  SampleHistory history;
  std::vector<GuardedBatch> batches;
  for (const TestDataset alone = open_training(subject); batches.size() < thread_count;) {
    const Samples samples = alone.scattered_samples(std::ssize(batches));
    history.fill(alone, samples);
    batches.emplace_back(alone.info, samples);
  }
  const TestDataset split = open_training(subject);
  report_condition("under " + std::to_string(thread_count) + " threads");
  report_activity("in 'fill'");
  std::latch start(thread_count);
  // Processor time, since the machine may be busy; but a dataset that only waits uses none.
  const auto time_is_left = [ticks = std::clock() + duration, seconds = now_seconds() + 3] {
    return std::clock() < ticks && now_seconds() < seconds;
  };
  const auto fill_repeatedly = [&](const GuardedBatch& batch) {
    start.arrive_and_wait();
    for (int round = 0; round < least_rounds || time_is_left(); ++round) {
      try {
        split.fill_unreported(batch);
      } catch (const pb::Error& error) {
        fail_check(std::string("'fill' failed: ") + error.what(), remedy);
      }
      if (const std::optional<std::string> row = history.difference(batch)) {
        fail_check(*row + " is not what one thread alone gets", remedy);
      }
    }
  };
  std::array<std::jthread, thread_count> threads;  // joined before the finding is returned
  for (size_t i = 0; i < threads.size(); ++i) {
    threads[i] = std::jthread(fill_repeatedly, std::cref(batches[i]));
  }
  return passed();
}

Finding check_generate(const Subject& subject) {
  if (!generates_on_cpu(subject)) {
    return not_applicable();
  }
  for (const TestDataset& split : open_splits(subject)) {
    for (const Samples& samples : {split.samples(0), split.wrapping_samples()}) {
      SampleHistory history;
      history.fill(split, samples);
      for (const TaskOrder order : {TaskOrder::backwards, TaskOrder::concurrent}) {
        const GuardedBatch batch(split.info, samples);
        split.generate(batch, order);
        if (const std::optional<std::string> row = history.difference(batch)) {
          return failed("'generate' and 'fill' disagree on " + *row,
                        "row r is sample (first_sample + r) modulo the length; compute it with "
                        "the same code in both");
        }
      }
    }
  }
  return passed();
}

}  // namespace

std::vector<Check> dataset_checks() {
  return {{"slots", check_slots},
          {"lifecycle", check_lifecycle, "slots"},
          {"errors", check_errors, "lifecycle"},
          {"buffers", check_buffers, "lifecycle"},
          {"values", check_values, "lifecycle"},
          {"repeatability", check_repeatability, "buffers"},
          {"variety", check_variety, "repeatability"},
          {"leaks", check_leaks, "lifecycle"},
          {"threads", check_threads, "repeatability"},
          {"generate", check_generate, "repeatability"}};
}

}  // namespace plugbench::check
