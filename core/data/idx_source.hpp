#pragma once

#include "core/data/source.hpp"

namespace hpsweep {

// A directory laid out like MNIST's: train-images-idx3-ubyte, train-labels-idx1-ubyte, and the
// same with t10k for the test set.
std::unique_ptr<DataSource> open_idx_directory(const std::filesystem::path& directory,
                                               bool with_test_set);

}  // namespace hpsweep
