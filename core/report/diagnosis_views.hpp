// Diagnoses for a terminal, and as diagnosis.json.
#pragma once

#include "core/report/diagnosis.hpp"

namespace plugbench {

// The trials, the stages and the notes, and last of all the verdict, on one line.
std::string diagnosis_text(const Diagnosis& diagnosis);
// The top level repeats the case that waits most. There is at least one.
std::string diagnosis_json(const std::vector<Diagnosis>& diagnoses);

}  // namespace plugbench
