#pragma once

#include <filesystem>
#include <functional>
#include <mutex>
#include <span>
#include <variant>

#include "hpsweep/state.hpp"

namespace hpsweep {

// Guards every call into HDF5, which is rarely built thread-safe.
std::timed_mutex& hdf5_mutex();

// Call it before MPI_Init. A parallel HDF5 that starts later calls MPI, from whichever thread first
// uses it, and shuts itself down inside MPI_Finalize.
void start_hdf5();

std::string hdf5_version();

// In place, so `numbers` has room for `count` of the larger type.
void convert_numbers(DType from, DType to, std::size_t count, void* numbers);

// An HDF5 file as h5py reads and writes one. Each call takes the lock for itself.
class Hdf5File final : public StateWriter, public StateReader {
 public:
  enum class Mode { create, read };
  using Attribute = std::variant<std::int64_t, std::string>;

  struct Options {
    // Throw rather than wait longer for the lock.
    std::optional<double> timeout_seconds;
    // Called for each few megabytes, since a large array takes a while.
    std::function<void()> on_progress;
  };

  Hdf5File(std::filesystem::path path, Mode mode, Options options);
  Hdf5File(const Hdf5File&) = delete;
  Hdf5File& operator=(const Hdf5File&) = delete;
  ~Hdf5File() override;

  // Groups along a key are made as needed. Arrays carry checksums.
  void write(const std::string& key, const ArrayType& type, const void* data) override;
  void write_texts(const std::string& key, std::span<const std::string> texts);
  // A group that lists its members in the order written.
  void make_group(const std::string& key);
  void set_attribute(const std::string& key, const std::string& name, const Attribute& value);
  // A file that was written is whole only if this returns.
  void close();

  std::optional<ArrayType> find(const std::string& key) override;
  void read(const std::string& key, const ArrayType& type, void* data) override;
  std::int64_t integer_attribute(const std::string& name);

 private:
  [[nodiscard]] std::unique_lock<std::timed_mutex> lock() const;
  template <class Result>
  Result checked(Result result) const;
  // With no dtype, the elements are C strings.
  void write_dataset(const std::string& key, const std::optional<DType>& dtype,
                     std::span<const std::int64_t> shape, const void* data);
  // Closes the data set when it is done.
  void in_slabs(std::int64_t dataset, std::span<const std::int64_t> shape,
                std::size_t element_bytes,
                const std::function<int(std::int64_t, std::int64_t, std::size_t)>& transfer);

  std::filesystem::path path_;
  Mode mode_;
  Options options_;
  std::int64_t file_ = -1;
};

}  // namespace hpsweep
