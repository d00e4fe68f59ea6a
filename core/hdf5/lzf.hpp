#pragma once

namespace hpsweep {

// Teaches HDF5 to read h5py's compression="lzf", which is part of h5py and not of HDF5. The caller
// holds hdf5_mutex().
void register_lzf_reader();

}  // namespace hpsweep
