#pragma once

#include "core/data/source.hpp"

namespace hpsweep {

// The binary version of CIFAR-10.
std::unique_ptr<DataSource> open_cifar10_directory(std::filesystem::path directory,
                                                   bool with_test_set);

}  // namespace hpsweep
