#pragma once

#include "core/base/files.hpp"
#include "core/hdf5/file.hpp"
#include "launcher/views/table.hpp"

namespace hpsweep {

void write_csv(const File& file, const Table& table);

// A data set for each column, under `group`.
void write_hdf5(Hdf5File& file, const std::string& group, const Table& table);

}  // namespace hpsweep
