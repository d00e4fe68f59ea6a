#pragma once

#include "launcher/startup/loading.hpp"

// An Optuna script says part of what a config says, such as the direction and the number of trials.
namespace hpsweep {

// Whether that is still to be asked of the script. A stored config has it all.
bool awaits_script(const Document& document);

// Keeps only what says where and how the trials run, so that the config reads without the script.
Document without_study(Document document);

// Runs the script up to its study, and puts what it says into the document. Returns the notes for
// the user. Exits 2 if the two contradict each other.
std::vector<std::string> complete_from_script(Document& document, const Config& without_study,
                                              const ConfigSource& source);

}  // namespace hpsweep
