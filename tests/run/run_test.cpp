// Whole runs are tested through the program, in tests/cli.
#include <doctest/doctest.h>

#include <random>

#include "core/run/interleave.hpp"
#include "core/run/output_folder.hpp"
#include "core/run/transcript.hpp"
#include "tests/support/temporary_folder.hpp"

namespace plugbench {
namespace {

std::string sound_records() {
  return encode(Progress{"measuring", "model 'm'"}) + "\n" + encode(Evaluation{4}) + "\n" +
         encode(Repeat{4, 8, 1}) + "\n" + encode(End{"ok"}) + "\n";
}

Outcome outcome_of(const std::string& records, const Ending& ending = {}) {
  Transcript transcript;
  transcript.add(records);
  return transcript.conclude({}, ending);
}

TEST_CASE("records may arrive in any pieces") {
  Transcript transcript;
  int completed = 0;
  for (const char byte : sound_records()) {
    completed += static_cast<int>(transcript.add({&byte, 1}));
  }
  CHECK(completed == 4);
  const Outcome outcome = transcript.conclude({}, {});
  CHECK(outcome.status == Status::ok);
  CHECK(outcome.repeat.value_or(RepeatResult{}).evaluations.size() == 1);
}

TEST_CASE("a worker is ok only with its answer and its last record and a clean exit") {
  const std::string records = sound_records();
  for (size_t length = 0; length < records.size(); ++length) {
    const Outcome cut = outcome_of(records.substr(0, length));
    CHECK(cut.status == Status::crashed);
    CHECK_FALSE(cut.repeat);
  }
  CHECK(outcome_of(records, {.exit = {.code = 1}}).status == Status::crashed);
  CHECK(outcome_of(records, {.timed_out = true}).status == Status::timeout);
  CHECK(outcome_of("noise\n" + records).status == Status::failed);
  CHECK(outcome_of(encode(End{"ok"}) + "\n").status == Status::failed);
}

TEST_CASE("a cause that is known from outside is not called a crash") {
  CHECK(outcome_of("", {.exit = {.signal = SIGKILL}, .out_of_memory = true}).status == Status::oom);
  CHECK(outcome_of("", {.exit = {.code = 1}, .disk_full = true}).status == Status::failed);
  CHECK(outcome_of(encode(End{"diverged", "NaN"}) + "\n", {.timed_out = true}).error == "NaN");
}

TEST_CASE("two sides take the same kernel unless they disagree in both of their tunings") {
  Properties a{{"same", "x"}, {"a wavers", "x"}, {"b wavers", "x"}, {"firm", "x"}, {"own", "x"}};
  Properties b{{"same", "x"}, {"a wavers", "y"}, {"b wavers", "y"}, {"firm", "y"}};
  const Properties a_again{{"same", "y"}, {"a wavers", "y"}, {"b wavers", "x"}, {"firm", "z"}};
  const Properties b_again{{"same", "y"}, {"a wavers", "y"}, {"b wavers", "x"}};
  CHECK(reconcile(a, a_again, b, b_again) == 1);
  CHECK(a == Properties{
                 {"same", "x"}, {"a wavers", "y"}, {"b wavers", "x"}, {"firm", "x"}, {"own", "x"}});
  CHECK(b == Properties{{"same", "x"}, {"a wavers", "y"}, {"b wavers", "x"}, {"firm", "y"}});
}

TEST_CASE("any text gives a folder name that is one plain component") {
  CHECK(safe_name("fcn5 batch_size=512") == "fcn5-batch_size-512");
  CHECK(safe_name("fcn5 optimizer.learning_rate=0.1") == "fcn5-optimizer.learning_rate-0.1");
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the test must repeat
  const std::string letters("./-\\a \0\n\xff", 9);
  for (int round = 0; round < 2000; ++round) {
    std::string text(random() % (round % 10 == 0 ? 2000 : 6), ' ');
    for (char& letter : text) {
      letter = letters[random() % letters.size()];
    }
    const std::string name = safe_name(text);
    CHECK((name == "case" || (name.front() == 'a' && name.size() <= 100 &&
                              name.find_first_not_of("a.-") == std::string::npos)));
  }
}

TEST_CASE("a case never takes a folder that is already there") {
  testing::TemporaryFolder folder;
  folder.write("fcn5/mine.txt", "kept");
  OutputFolder output(folder.path(), "name");
  CHECK(output.name_case_folder("fcn5") == "fcn5-2");
  CHECK(output.name_case_folder("FCN5") == "FCN5-3");
  CHECK(output.name_case_folder("results.json") == "results.json-2");
}

}  // namespace
}  // namespace plugbench
