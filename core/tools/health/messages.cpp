#include "core/tools/health/messages.hpp"

#include <fcntl.h>

#include <boost/algorithm/hex.hpp>
#include <format>

#include "core/base/system/files/io.hpp"
#include "core/base/system/machine/affinity.hpp"
#include "core/base/system/process/console.hpp"
#include "core/base/system/process/mpi_environment.hpp"
#include "core/base/text/strings.hpp"
#include "core/base/text/units.hpp"

namespace plugbench::health {
namespace {

// A line is the mark, the sender, some hexadecimal digits, and "+" or, for the last, ".". Launchers
// keep short lines whole, and may put a label before them.
constexpr std::string_view line_mark = "plugbench-health ";
constexpr size_t digits_in_line = 900;

}  // namespace

Identity own_identity() {
  std::error_code absent;
  return {read_machine().host, trimmed(read_if_present("/proc/sys/kernel/random/boot_id")),
          std::filesystem::read_symlink("/proc/self/ns/net", absent),
          read_mpi_place().size.value_or(1)};
}

void send(Message message) {
  // A node clears its launcher's variables.
  static const int32_t rank = read_mpi_place().rank.value_or(0);
  message.rank = rank;
  const std::string digits = boost::algorithm::hex(encode_message(message));
  for (size_t first = 0; first < digits.size(); first += digits_in_line) {
    print_result(std::format("{}{} {} {}\n", line_mark, rank, digits.substr(first, digits_in_line),
                             first + digits_in_line < digits.size() ? '+' : '.'));
  }
}

std::vector<std::string> command_for(const Assignment& assignment) {
  return {this_program(), child_command, boost::algorithm::hex(encode_message(assignment))};
}

Assignment decode_assignment(const std::string& text) {
  return decode_message<Assignment>(boost::algorithm::unhex(text));
}

Messenger::Messenger(Assignment assignment, std::filesystem::path log,
                     const std::vector<int32_t>& cpus)
    : log_(std::move(log)) {
  // For a launcher to stop its processes, on the other machines too.
  constexpr double grace_seconds = 5;
  assignment.parent = getpid();
  const std::vector<std::string> words = command_for(assignment);
  const Descriptor file = open_file(log_, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND);
  Launch launch{words[0],
                {words.begin() + 1, words.end()},
                {},
                {{STDOUT_FILENO, file.get()}, {STDERR_FILENO, file.get()}},
                grace_seconds};
  if (!cpus.empty()) {
    launch.environment["OMP_NUM_THREADS"] = std::to_string(assignment.threads);
    keep_to(cpus);
  }
  child_ = std::make_unique<Child>(launch);
  unbind_this_thread();
}

void Messenger::add_piece(std::string_view piece) {
  const std::vector<std::string> words = split(piece, " \r");
  if (words.size() != 3) {
    return;
  }
  pieces_[words[0]] += words[1];
  if (words[2] != ".") {
    return;
  }
  try {
    auto message =
        decode_message<Message>(boost::algorithm::unhex(std::exchange(pieces_[words[0]], "")));
    silence_ = Stopwatch();
    stage_ = message.stage.empty() ? stage_ : message.stage;
    if (message.is_last) {
      finished_.insert(message.rank);
    }
    if (message.identity || message.node || !message.checks.empty() || !message.links.empty() ||
        !message.attributes.empty() || !message.notes.empty()) {
      messages.push_back(std::move(message));
    }
  } catch (const std::exception& fault) {
    other_output_ += std::format("an answer was damaged on its way: {}\n", fault.what());
  }
}

void Messenger::read() {
  constexpr size_t kept_output_bytes = 4096;
  for (const std::string& line : lines_.read_lines()) {
    if (const size_t mark = line.find(line_mark); mark != std::string::npos) {
      add_piece(std::string_view(line).substr(mark + line_mark.size()));
    } else if (line.find_first_not_of("- ") != std::string::npos) {
      other_output_ += line + "\n";
      other_output_.erase(0,
                          other_output_.size() - std::min(other_output_.size(), kept_output_bytes));
    }
  }
}

bool Messenger::poll(double timeout_seconds) {
  if (!exit_) {
    // First, so that all that it wrote is there if it has ended.
    exit_ = child_->poll();
    read();
    if (!exit_ && silence_.seconds() > timeout_seconds) {
      silent_seconds_ = timeout_seconds;
      stop();
    }
  }
  return exit_.has_value();
}

void Messenger::stop() {
  exit_ = child_->kill();
  read();
}

std::string Messenger::failure() const {
  const std::string when = stage_.empty() ? "" : " while " + stage_;
  return (silent_seconds_ ? "gave no sign of life for " + duration_text(*silent_seconds_)
                          : describe(exit_.value_or(Exit{}))) +
         when + output_tail(other_output_);
}

}  // namespace plugbench::health
