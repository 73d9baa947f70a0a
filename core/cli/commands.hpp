// Each command returns its exit code, and throws Refusal on bad usage.
#pragma once

#include "core/cli/arguments.hpp"
#include "core/registry/registry.hpp"

namespace plugbench {

inline constexpr int refused_exit_code = 2;
inline constexpr int failed_exit_code = 3;

int run_command(const Arguments& arguments, const Search& search);
int diagnose_command(const Arguments& arguments, const Search& search);
int profile_command(const Arguments& arguments, const Search& search);
int compare_command(const Arguments& arguments);
int ab_command(const Arguments& arguments);
int report_command(const Arguments& arguments);
int list_command(const Arguments& arguments, const Search& search);
int describe_command(const Arguments& arguments, const Search& search);
int doctor_command(const Search& search);
int fetch_command(const Arguments& arguments, const Search& search);
int import_command(const Arguments& arguments, const Search& search);
int export_command(const Arguments& arguments);
int plugin_new_command(const Arguments& arguments, const Search& search);

// The sections of `list` on broken files, clashes and shadowing; empty when all is well.
std::string registry_problems(const Registry& registry);

}  // namespace plugbench
