#pragma once

#include "core/data/source.hpp"

namespace hpsweep {

// Inputs in the data set x and labels in y; the test set in x_test and y_test.
std::unique_ptr<DataSource> open_hdf5_data(const std::filesystem::path& path, bool with_test_set);

}  // namespace hpsweep
