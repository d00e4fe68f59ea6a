#include "core/hdf5/memory_driver.hpp"

#include <hdf5.h>

#include <algorithm>
#include <limits>
#include <new>

namespace hpsweep {
namespace {

constexpr std::size_t memory_page_bytes = 4096;

struct DriverInfo {
  MemoryFile* file;
};

struct DriverHandle {
  H5FD_t base;  // First, since HDF5 knows the handle by it.
  MemoryFile* file;
};

MemoryFile& file_of(const H5FD_t* handle) {
  return *reinterpret_cast<const DriverHandle*>(handle)->file;
}

// No exception may pass through HDF5.
herr_t status_of(const auto& call) {
  try {
    call();
    return 0;
  } catch (const std::bad_alloc&) {
    return -1;
  }
}

H5FD_class_t memory_driver() {
  H5FD_class_t driver{};
#if H5_VERSION_GE(1, 13, 2)
  driver.version = H5FD_CLASS_VERSION;
  driver.value = 511;  // From the range for private use. No file records it.
#endif
  driver.name = "hpsweep_memory";
  driver.maxaddr = std::numeric_limits<std::int64_t>::max();
  driver.fc_degree = H5F_CLOSE_WEAK;
  driver.fapl_size = sizeof(DriverInfo);
  driver.open = [](const char*, unsigned, hid_t access, haddr_t) {
    MemoryFile* file = static_cast<const DriverInfo*>(H5Pget_driver_info(access))->file;
    return reinterpret_cast<H5FD_t*>(new (std::nothrow) DriverHandle{{}, file});
  };
  driver.close = [](H5FD_t* handle) {
    delete reinterpret_cast<DriverHandle*>(handle);
    return 0;
  };
  driver.query = [](const H5FD_t*, unsigned long* features) {
    *features = H5FD_FEAT_AGGREGATE_METADATA;
    return 0;
  };
  driver.get_eoa = driver.get_eof = [](const H5FD_t* handle, H5FD_mem_t) -> haddr_t {
    return file_of(handle).end;
  };
  driver.set_eoa = [](H5FD_t* handle, H5FD_mem_t, haddr_t end) {
    file_of(handle).end = end;
    return 0;
  };
  driver.read = [](H5FD_t* handle, H5FD_mem_t, hid_t, haddr_t address, size_t size, void* bytes) {
    return status_of(
        [&] { file_of(handle).read(address, size).copy(static_cast<char*>(bytes), size); });
  };
  driver.write = [](H5FD_t* handle, H5FD_mem_t, hid_t, haddr_t address, size_t size,
                    const void* bytes) {
    MemoryFile& file = file_of(handle);
    if (bytes != &MemoryFile::placeholder)
      return status_of([&] { file.write(address, {static_cast<const char*>(bytes), size}); });
    file.placeholder_address = address;
    return 0;
  };
  return driver;
}

}  // namespace

void MemoryFile::write(std::uint64_t address, std::string_view bytes) {
  while (!bytes.empty()) {
    const std::size_t within = address % memory_page_bytes;
    std::string& page = pages.try_emplace(address - within, memory_page_bytes, '\0').first->second;
    const std::size_t copied = bytes.copy(&page[within], memory_page_bytes - within);
    bytes.remove_prefix(copied);
    address += copied;
  }
}

std::string MemoryFile::read(std::uint64_t address, std::size_t size) const {
  std::string bytes(size, '\0');
  for (auto page = pages.lower_bound(address - address % memory_page_bytes);
       page != pages.end() && page->first < address + size; ++page) {
    const std::uint64_t from = std::max(address, page->first);
    page->second.copy(&bytes[from - address], address + size - from, from - page->first);
  }
  return bytes;
}

int use_memory_file(std::int64_t access, MemoryFile& file) {
  static const H5FD_class_t driver = memory_driver();
  static const hid_t registered = H5FDregister(&driver);
  const DriverInfo info{&file};
  return H5Pset_driver(access, registered, &info);
}

}  // namespace hpsweep
