#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "slurm/allocation.hpp"

namespace hpsweep::slurm {

enum class Severity { warning, error };

struct Finding {
  Severity severity = Severity::warning;
  std::string code;
  std::string message;  // With the numbers seen.
  std::string remedy;   // With the flag to change.

  void fields(auto& visit) { visit(severity, code, message, remedy); }
};

std::vector<std::string> finding_codes();

// False for world-size and too-few-ranks, after which there is nothing that could run.
bool can_be_ignored(std::string_view code);
void drop_ignored(std::vector<Finding>& findings, const std::vector<std::string>& ignore);

bool has_error(const std::vector<Finding>& findings);

std::string_view severity_name(Severity severity);

// Two lines, without a final newline: "error [code]: message" and the remedy.
std::string to_text(const Finding& finding);

// True in one process of a launch, even if MPI has made each a world of its own.
bool prints_for_job(const Environment& environment);

}  // namespace hpsweep::slurm
