// Runs `plugbench plugin check` on the bundled plugins, and on plugins with one planted fault.
#include <doctest/doctest.h>

#include <map>
#include <sstream>
#include <utility>

#include "tests/support/program.hpp"

namespace testing {
namespace {

std::string planted(const std::string& name) {
  return PLUGBENCH_BINARY_DIR "/tests/tools/check/plugins/" + name + ".so";
}

std::string bundled(const std::string& name) {
  return PLUGBENCH_BINARY_DIR "/lib/plugbench/" + name + ".so";
}

// Checks that the findings fit 80 columns, and joins each line that was broken for that.
Finished unwrapped(Finished checked) {
  constexpr size_t columns = 80;
  constexpr size_t indent = 11;
  std::istringstream text(std::exchange(checked.out, ""));
  size_t last_width = 0;
  for (std::string line; std::getline(text, line); last_width = line.size()) {
    const std::string words = line.starts_with("  ") ? line.substr(indent) : "";
    const size_t first_word = std::min(words.find(' '), words.size());
    CHECK_MESSAGE((line.size() <= columns || first_word == words.size()), line);
    if (line.starts_with(std::string(indent, ' ')) && !words.starts_with("fix: ") &&
        last_width + 1 + first_word > columns) {
      checked.out.back() = ' ';
      checked.out += words + "\n";
    } else {
      checked.out += line + "\n";
    }
  }
  return checked;
}

Finished check(Program& program, const std::string& file, const Words& settings = {}) {
  Words words{"plugin", "check", file};
  for (const std::string& setting : settings) {
    words.insert(words.end(), {"--set", setting});
  }
  return unwrapped(program.call(words));
}

// What follows the label "ok", "FAILED" or "not run", on each line that has it.
Words lines_under(const Finished& checked, const std::string& label) {
  Words found;
  std::istringstream text(checked.out);
  for (std::string line; std::getline(text, line);) {
    if (line.starts_with("  " + label + " ")) {
      found.push_back(line.substr(line.find_first_not_of(' ', 2 + label.size())));
    }
  }
  return found;
}

// And `names` are its first component's checks that passed with no remark.
void expect_pass(const Finished& checked, const std::string& names) {
  INFO(checked.out, checked.err);
  CHECK(checked.exit_code == 0);
  CHECK(lines_under(checked, "FAILED").empty());
  CHECK(contains(checked.out, "  ok       " + names + "\n"));
}

// Nothing failed, and `words` are in the one reason that checks did not run.
void expect_inconclusive(const Finished& checked, const std::string& words) {
  INFO(checked.out, checked.err);
  CHECK(checked.exit_code == 4);
  CHECK(contains(checked.out, "\nINCONCLUSIVE: "));
  const Words reasons = lines_under(checked, "not run");
  CHECK((reasons.size() == 1 && contains(reasons[0], words)));
}

void expect_only_failure(const Finished& checked, const std::string& name,
                         const std::string& words) {
  INFO(checked.out, checked.err);
  CHECK(checked.exit_code == 3);
  const Words failures = lines_under(checked, "FAILED");
  CHECK(failures.size() == 1);
  CHECK(
      (!failures.empty() && failures[0].starts_with(name + ": ") && contains(failures[0], words)));
  CHECK(contains(checked.out, " fix: "));
}

struct Planted {
  const char* fault;
  const char* check;
  const char* words;
};

void expect_each(const std::string& plugin, const std::string& kind,
                 std::initializer_list<Planted> faults) {
  Program program;
  for (const Planted& each : faults) {
    INFO(std::string(each.fault));
    expect_only_failure(check(program, planted(plugin), {kind + ".fault=" + each.fault}),
                        each.check, each.words);
  }
}

TEST_CASE("with no fault planted, each plugin passes every check of its kind") {
  Program program;
  expect_pass(
      check(program, planted("NONE")),
      "options, slots, lifecycle, errors, buffers, values, repeatability, variety, leaks, threads");
  expect_pass(check(program, planted("dataset")),
              "options, slots, lifecycle, errors, buffers, values, repeatability, variety, leaks, "
              "threads, generate");
  expect_pass(check(program, planted("optimizer")),
              "options, slots, lifecycle, buffers, repeatability, leaks, loss, zeros, step state, "
              "16-bit copy");
  expect_pass(check(program, planted("network")),
              "options, slots, lifecycle, repeatability, leaks, gradients, evaluator");
  expect_pass(check(program, planted("whole_model")),
              "options, slots, lifecycle, buffers, repeatability, leaks, weights, training, batch, "
              "precision, gradients, verify");
}

TEST_CASE("a fault in what a plugin declares or exports fails that check alone") {
  Program program;
  for (const Planted& each : std::initializer_list<Planted>{
           {"OTHER_ABI", "abi", "ABI version 2"},
           {"SMALL_DESCRIPTOR", "abi", "gives its size as 24 bytes"},
           {"NO_COMPONENT", "abi", "no component"},
           {"UNKNOWN_KIND", "kind", "of this kind"},
           {"STRAY_SYMBOL", "symbols", "'scratch_counter'"},
           {"SHORT_TABLE", "slots", "no 'fill'"},
           {"NULL_SLOT", "slots", "no 'close'"},
           {"NO_HELP", "options", "'count' has no help"},
           {"DEFAULT_OF_ANOTHER_TYPE", "options", "'many'"},
           {"DEFAULT_OUT_OF_RANGE", "options", "-1"},
           {"BROKEN_YAML", "options", "its defaults are refused"},
           {"FOREIGN_DEFAULT", "options", "cannot set 'batch_size'"},
           {"MISSPELT_DEFAULT", "options", "did you mean 'learning_rate'"}}) {
    INFO(std::string(each.fault));
    expect_only_failure(check(program, planted(each.fault)), each.check, each.words);
  }
  expect_only_failure(check(program, program.home.write("text.so", "no library")), "abi",
                      "text.so");
}

TEST_CASE("a dataset that breaks its lifecycle fails that check alone") {
  expect_each("dataset", "dataset",
              {{"silent", "lifecycle", "'open' returned the status 1 and wrote no message"},
               {"throws", "lifecycle", "an exception left 'open': past the guard"},
               {"aborts", "lifecycle", "(Aborted) in 'fill'"},
               {"exits", "lifecycle", "exited with code 0 in 'fill'"},
               {"empty", "lifecycle", "it has 0 samples"},
               {"other_test_fields", "lifecycle", "the fields of its test split"},
               {"aborts_without_files", "errors", "/absent, the process was killed"}});
}

TEST_CASE("a hang is a finding, and the checks that need that one are shown as not run") {
  Program program;
  program.environment["PLUGBENCH_CHECK_SECONDS"] = "3";
  const Finished checked = check(program, planted("dataset"), {"dataset.fault=hangs"});
  expect_only_failure(checked, "lifecycle", "it hung in 'fill'");
  CHECK(lines_under(checked, "not run") == Words{"errors, buffers, values, repeatability, variety, "
                                                 "leaks, threads, generate: 'lifecycle' must pass "
                                                 "first"});
}

TEST_CASE("a dataset that fills wrongly fails the matching check alone") {
  expect_each("dataset", "dataset",
              {{"overruns", "buffers", "4 bytes past the end of the field 'input'"},
               {"underruns", "buffers", "4 bytes before the start of the field 'input'"},
               {"unwritten", "buffers", "did not overwrite element [0, 5] of the field 'input'"},
               {"skips_a_sample", "buffers",
                "starts at sample 75, 'fill' did not overwrite element [2, 0]"},
               {"stops_at_row_256", "buffers", "did not overwrite element [256, 0]"},
               {"one_sample", "variety", "the field 'input' takes only 1 value"},
               {"ten_samples", "variety", "takes only 10 values"},
               {"tests_on_training", "variety", "of its test split are training samples"},
               {"leaks", "leaks", "'fill' leaks about"},
               {"leaks_files", "leaks", "files open"},
               {"label", "values", "sample 201 has the label 4"},
               {"nan", "values", "sample 123 has a value that is not finite"},
               {"scattered_groups", "values", "sample 2 returns to the group 0"},
               {"stream", "repeatability", "when the same batch was filled again"},
               {"by_row", "repeatability", "with the order of the rows"},
               {"clock", "repeatability", "a second process"},
               {"shared_scratch", "threads", "is not what one thread alone gets"},
               {"generates_past_the_end", "generate", "the field 'input' of sample 0"}});
}

TEST_CASE("a faulty optimizer fails the matching check alone") {
  expect_each("optimizer", "optimizer",
              {{"negative_states", "lifecycle", "'state_count' gave -1"},
               {"overruns", "buffers", "4 bytes past the end of state 0"},
               {"clears_gradient", "buffers", "wrote to element [0] of the gradient"},
               {"stale_workspace", "buffers", "read undefined memory"},
               {"counts", "repeatability", "made again"},
               {"leaks", "leaks", "'update' leaks about"},
               {"ascends", "loss", "did not lower it"},
               {"divides_by_zero", "zeros", "a gradient of zeros"},
               {"ignores_skip", "step state", "'skip'"},
               {"ignores_scale", "step state", "when the gradients were scaled"},
               {"ignores_schedule", "step state", "'learning_rate_factor'"},
               {"no_copy", "16-bit copy", "of the bfloat16 copy is 0"}});
  Program program;
  expect_only_failure(check(program, planted("boastful")), "elementwise", "differently in pieces");
}

TEST_CASE("a network is checked as it generates, with the sources of its weights") {
  Program program;
  const auto generating = [&](const std::string& fault) {
    return check(program, planted("network"), {"phase=generate", "model.fault=" + fault});
  };
  const Finished sound = generating("none");
  INFO(sound.out, sound.err);
  CHECK(sound.exit_code == 0);
  for (const char* fault : {"source_overruns", "source_stops_short"}) {
    expect_only_failure(generating(fault), "lifecycle", "the source of 'embedding.weight'");
  }
}

TEST_CASE("a faulty network fails the matching check alone") {
  expect_each("network", "model",
              {{"unknown_op", "lifecycle", "there is no op 'rleu'"},
               {"nan_loss", "lifecycle", "the loss of its first step is"},
               {"expansion_has_weights", "lifecycle", "with 'fusion: false', the weights differ"},
               {"changes", "repeatability", "another network the second time"},
               {"counts", "repeatability", "in layer 'gate' changed when the call was made again"},
               {"task_order", "repeatability", "depends on how the tasks"},
               {"leaks", "leaks", "layer 'gate' leaks about"},
               {"counts_padding", "evaluator", "rows that only fill the last batch"}});
}

TEST_CASE("a custom layer that misuses a buffer fails that check alone") {
  expect_each(
      "network", "model",
      {{"small_workspace", "buffers", "80 bytes past the end of the workspace"},
       {"ragged_batch", "buffers", "with a batch of 3, 'forward' of layer 'gate' wrote outside"},
       {"writes_input", "buffers", "wrote to element [0, 0] of input 1"},
       {"accumulates", "buffers", "the gradient of parameter 'gain'"}});
}

TEST_CASE("a custom layer with a wrong gradient fails that check alone") {
  expect_each("network", "model",
              {{"slope_off_by_5_percent", "gradients", "of the gradient of input 1, and finite"},
               {"forgets_gain", "gradients", "of the gradient of input 1, and finite"},
               {"forgets_a_row", "gradients", "of the gradient of parameter 'gain', and finite"},
               {"table_untrained", "gradients", "of layer 'table' gave 0 for element"},
               {"table_forgets_one", "gradients", "000, 0] of the gradient of parameter 'rows'"},
               {"unlike_expansion", "gradients", "'twice'"},
               {"gradient_of_the_sum", "gradients", "'backward' of layer 'distance' gave"},
               {"ignores_loss_scale", "gradients", "does not scale the gradient of input 1"},
               {"sets_the_loss", "gradients", "where it had to add"}});
}

TEST_CASE("a layer that verification cannot judge against its expansion is inconclusive") {
  Program program;
  expect_inconclusive(check(program, planted("network"), {"model.fault=overcounts"}),
                      "could not be judged: layer 'twice': its plan claims 1000000 multiply-adds");
}

TEST_CASE("layers with products, several outputs or state pass, and their buffers are guarded") {
  Program program;
  expect_pass(check(program, planted("network"), {"model.fault=extras"}),
              "options, slots, lifecycle, repeatability, leaks, gradients, evaluator");
  expect_each("network", "model",
              {{"extras.product_overruns", "buffers", "past the end of the workspace"},
               {"extras.second_output_dirty", "buffers", "element [7, 0] of output 2"},
               {"extras.second_gradient", "gradients", "'backward' of layer 'fork' gave"},
               {"extras.state_overruns", "buffers", "4 bytes past the end of state 'memory'"},
               {"extras.backward_writes_state", "buffers", "wrote to element [0, 0] of state"}});
}

TEST_CASE("ties and fine ripples in a sound layer raise no alarm") {
  Program program;
  expect_pass(check(program, planted("network"), {"model.fault=only_rough"}),
              "options, slots, lifecycle, repeatability, leaks, gradients, evaluator");
}

TEST_CASE("a large table of which few rows are used raises no alarm") {
  Program program;
  expect_pass(check(program, planted("network"), {"model.fault=table"}),
              "options, slots, lifecycle, repeatability, leaks, gradients, evaluator");
}

TEST_CASE("a whole model that shows no gradients passes only if its update follows them") {
  Program program;
  const Finished sound = check(program, planted("whole_model"), {"model.fault=only_updates"});
  CHECK_MESSAGE(sound.exit_code == 0, sound.out);
  expect_inconclusive(check(program, planted("whole_model"), {"model.fault=only_updates_wrongly"}),
                      "gradients: its gradients cannot be read");
}

TEST_CASE("a faulty whole model fails the matching check alone") {
  expect_each("whole_model", "model",
              {{"negative_shape", "lifecycle", "among the weights in its info"},
               {"no_loss", "buffers", "'step' did not overwrite the loss"},
               {"writes_input", "buffers", "wrote to element [0, 1] of the field 'input'"},
               {"read_overruns", "buffers", "past the end of the weight 'line.weight'"},
               {"unseeded", "repeatability", "other initial weights"},
               {"forgets_writes", "weights", "does not give back"},
               {"ascends", "training", "lowered the loss"},
               {"ignores_schedule", "training", "'learning_rate_factor'"},
               {"ignores_clipping", "training", "'clip_norm'"},
               {"leaks", "leaks", "'step' leaks about"},
               {"half_batch", "batch", "in row 4 of 8"},
               {"ignores_precision", "precision", "in bf16, it gives the very bits of fp32"},
               {"gradient_off_by_5_percent", "gradients",
                "element [1] of the gradient of the weight 'line.weight'"},
               {"wrong", "verify", "the line is crooked"}});
}

TEST_CASE("a whole model that generates must count its tokens and mark the first") {
  Program program;
  const auto generating = [&](const std::string& fault) {
    return check(program, planted("whole_model"), {"phase=generate", "model.fault=" + fault});
  };
  CHECK_FALSE(contains(generating("none").out, "'first_token'"));
  expect_only_failure(generating("no_first_token"), "lifecycle", "'first_token' 0 times");
  expect_only_failure(generating("no_tokens"), "lifecycle", "0 for 'new_tokens'");
}

TEST_CASE("a dataset whose files are absent is inconclusive, with those checks shown as not run") {
  Program program;
  const Finished checked = check(program, planted("dataset"), {"dataset.root=nowhere"});
  expect_inconclusive(checked, "nowhere is absent");
  CHECK(lines_under(checked, "not run")
            .at(0)
            .starts_with(
                "lifecycle, buffers, values, repeatability, variety, leaks, threads, generate: "));
  CHECK(contains(checked.out, "5 ok, 0 failed, 8 not run"));
}

TEST_CASE("a model whose dataset cannot open is not blamed for it") {
  Program program;
  const std::filesystem::path folder = program.home.path() / "plugins";
  std::filesystem::create_directory(folder);
  std::filesystem::copy(planted("dataset"), folder);
  const Finished checked =
      program.call({"plugin", "check", planted("whole_model"), "--plugin-dir", folder, "--set",
                    "dataset=noise", "--set", "dataset.root=nowhere"});
  expect_inconclusive(unwrapped(checked), "dataset 'noise': ");
}

TEST_CASE("bad usage is refused before any check runs") {
  Program program;
  const auto expect_refusal = [&](const std::string& file, const Words& settings,
                                  const std::string& words) {
    const Finished checked = check(program, file, settings);
    INFO(checked.err);
    CHECK(checked.exit_code == 2);
    CHECK(checked.out.empty());
    CHECK(contains(checked.err, words));
  };
  expect_refusal("absent.so", {}, "absent.so: No such file");
  expect_refusal(program.home.path(), {}, "this is not a file");
  expect_refusal(planted("dataset"), {"dataset.rot=x"}, "did you mean 'dataset.root'");
  expect_refusal(planted("dataset"), {"batch_size=3"}, "takes 'batch_size'");
  expect_refusal(planted("NONE"), {"dataset.count=-1"}, "'dataset.count'");
  expect_refusal(planted("network"), {"dataset=sinthetic"}, "did you mean 'synthetic'");
  program.environment["PLUGBENCH_CHECK_SECONDS"] = "soon";
  expect_refusal(planted("dataset"), {}, "PLUGBENCH_CHECK_SECONDS is 'soon'");
}

TEST_CASE("a file that anyone can write to fails, and is never loaded") {
  Program program;
  const std::filesystem::path file = program.home.path() / "open.so";
  std::filesystem::copy(planted("dataset"), file);
  std::filesystem::permissions(file, std::filesystem::perms::all);
  const Finished checked = check(program, file);
  expect_only_failure(checked, "abi", "chmod");
  CHECK(!contains(checked.out, "noise"));
}

TEST_CASE("every bundled plugin passes, but for datasets that lack their files") {
  Program program;
  const std::filesystem::path config = program.home.write(
      "config.json",
      R"({"model_type": "gpt2", "vocab_size": 29, "n_embd": 12, "n_head": 3, "n_layer": 1})");
  // The smallest inputs and sizes that the large networks take.
  const std::map<std::string, Words> settings{
      {"vgg16", {"dataset.shape=[3, 32, 32]"}},
      {"resnet50", {"dataset.shape=[3, 32, 32]"}},
      {"c3d", {"dataset.shape=[3, 2, 8, 8]"}},
      {"transformers",
       {"model.layers=1", "model.width=12", "model.heads=3", "model.mlp_width=10",
        "model.vocabulary=29", "model.sequence_length=5", "model.image_size=32",
        "model.weights=random", "model.path=" + config.parent_path().string()}}};
  std::istringstream names(BUNDLED_PLUGINS);
  for (std::string name; names >> name;) {
    if (name == "onnx") {
      continue;  // it needs a file, so tests/onnx checks it
    }
    const Finished checked =
        check(program, bundled(name), settings.contains(name) ? settings.at(name) : Words());
    INFO(checked.out, checked.err);
    CHECK(contains(checked.out, "  ok       abi, symbols\n"));
    const Words not_run = lines_under(checked, "not run");
    CHECK(checked.exit_code == (not_run.empty() ? 0 : 4));
    for (const std::string& line : not_run) {
      CHECK((contains(line, "--set dataset.") || contains(line, "/.cache/")));
    }
  }
}

}  // namespace
}  // namespace testing
