#pragma once

namespace hpsweep {

// Teaches HDF5 to read h5py's compression="lzf", which is part of h5py and not of HDF5. The caller
// holds the lock.
void register_lzf_reader();

}  // namespace hpsweep
