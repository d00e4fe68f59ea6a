// What core/ reads from and writes to the disk: data sets and HDF5 files.
#include <gtest/gtest.h>
#include <zlib.h>

#include <algorithm>
#include <future>
#include <limits>
#include <numeric>

#include "core/base/files.hpp"
#include "core/base/text.hpp"
#include "core/data/shards.hpp"
#include "core/data/source.hpp"
#include "core/hdf5/file.hpp"
#include "tests/core/folder.hpp"

namespace hpsweep {
namespace {

std::string idx(const std::vector<std::uint32_t>& shape, const std::string& values) {
  std::string bytes{0, 0, 8, static_cast<char>(shape.size())};
  for (const std::uint32_t extent : shape) {
    for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(extent >> shift);
  }
  return bytes + values;
}

class Idx : public Folder {
 protected:
  static constexpr const char* images = "train-images-idx3-ubyte";
  static constexpr const char* labels = "train-labels-idx1-ubyte";

  void SetUp() override {
    Folder::SetUp();
    write(images, idx({3, 1, 2}, "aabbcc"));
    write(labels, idx({3}, {0, '\xc8', 2}));
  }

  [[nodiscard]] std::string gzipped(const std::string& bytes) const {
    gzFile file = gzopen((root / "scratch").c_str(), "wb");
    gzwrite(file, bytes.data(), bytes.size());
    gzclose(file);
    return read_file(root / "scratch").value();
  }

  // Each sample with its label, as in "aa0 bb200".
  [[nodiscard]] std::string load(bool with_test_set = false) const {
    const auto source = open_data("idx", root, with_test_set);
    std::vector<std::byte> memory(source->layout().bytes());
    source->read_into(memory);
    const Dataset data = view_data(source->layout(), memory, std::nullopt, 0);
    std::vector<std::string> samples(data.count);
    for (std::int64_t i = 0; i < data.count; ++i) {
      samples[i] = std::string(static_cast<const char*>(data.inputs) + 2 * i, 2) +
                   std::to_string(data.labels[i]);
    }
    return join(samples, " ");
  }

  [[nodiscard]] testing::AssertionResult refused(std::string_view words, bool tests = false) const {
    return throws([&] { std::ignore = load(tests); }, words, ExitStatus::bad_input);
  }
};

TEST_F(Idx, ReadsPlainAndGzippedFilesWithTheTestSetLast) {
  EXPECT_EQ(load(), "aa0 bb200 cc2");
  write("t10k-images-idx3-ubyte.gz", gzipped(idx({1, 1, 2}, "dd")));
  write("t10k-labels.idx1-ubyte", gzipped(idx({1}, "\x07")));
  EXPECT_EQ(load(true), "aa0 bb200 cc2 dd7");
  EXPECT_TRUE(open_data("idx", root, true)->layout() == (DataLayout{3, 1, {1, 1, 2}}));
}

TEST_F(Idx, NamesAFileThatIsCutAtAnyByte) {
  const std::string plain = idx({3, 1, 2}, "aabbcc");
  for (const std::string& whole : {plain, gzipped(plain)}) {
    for (std::size_t size = 0; size < whole.size(); ++size) {
      write(images, whole.substr(0, size));
      EXPECT_TRUE(refused(std::string(images) + " is truncated")) << size << " bytes";
    }
  }
  write(images, plain.substr(0, plain.size() - 1));
  EXPECT_THROW(open_data("idx", root, false), Error) << "the header alone shows it";
}

TEST_F(Idx, NamesAGzippedFileWithAFlippedByte) {
  const std::string whole = gzipped(idx({3, 1, 2}, "aabbcc"));
  constexpr std::size_t gzip_header = 10;
  for (std::size_t at = gzip_header; at < whole.size(); ++at) {
    std::string damaged = whole;
    damaged[at] ^= 0x55;
    write(images, damaged);
    EXPECT_TRUE(refused(images)) << "byte " << at;
  }
}

TEST_F(Idx, NamesWhatIsMissingMismatchedOrNoIdx) {
  EXPECT_TRUE(refused("there is no t10k-images-idx3-ubyte", true));
  write("t10k-images-idx3-ubyte", idx({1, 2, 1}, "dd"));
  write("t10k-labels-idx1-ubyte", idx({1}, "a"));
  EXPECT_TRUE(refused("differ in size", true));
  const std::vector<std::pair<std::string, const char*>> cases{
      {idx({2, 1, 2}, "aabb"), "has 2 samples of 2 bytes, and"},
      {idx({3}, "abc"), "do not match"},
      {idx({3, 1, 2}, "aabbccd"), "is longer than its header says"},
      {idx({3, 0, 2}, ""), "is empty"},
      {gzipped(idx({3, 0xffffffff, 0xffffffff}, "a")), "is truncated"},
      {"<html>404</html>", "is not an IDX file"}};
  for (const auto& [bytes, words] : cases) {
    write(images, bytes);
    EXPECT_TRUE(refused(words));
  }
}

TEST(Data, HoldsOutTrainingSamplesThatTheSeedDraws) {
  const DataLayout layout{100, 10, {1}};
  std::vector<std::byte> memory(layout.bytes());
  memory[8] = std::byte{4};
  for (const auto& [amount, held_out] : {std::pair{30.0, 30}, {0.25, 25}, {1e-9, 1}, {99, 99}}) {
    Dataset data = view_data(layout, memory, amount, 1);
    EXPECT_EQ(data.validation.size(), held_out);
    EXPECT_EQ(data.validation, view_data(layout, memory, amount, 1).validation);
    EXPECT_NE(data.validation, view_data(layout, memory, amount, 2).validation);
    std::vector<int> all(data.train.begin(), data.train.end());
    all.insert(all.end(), data.validation.begin(), data.validation.end());
    EXPECT_EQ(fmt::format("{}: {}", all.size(), ranges_text(all)), "100: 0-99");
  }
  const Dataset data = view_data(layout, memory, std::nullopt, 1);
  EXPECT_EQ(ranges_text({data.validation.begin(), data.validation.end()}), "100-109");
  EXPECT_EQ(data.classes, 5);
  EXPECT_TRUE(throws([&] { view_data(layout, memory, 100, 1); }, "leaves none to train on",
                     ExitStatus::bad_input));
}

TEST(Shards, CoverEverySampleOnceInEvenPartsOfTheSameBatches) {
  constexpr std::int64_t huge = std::numeric_limits<std::int64_t>::max();
  for (std::int64_t samples = 0; samples < 30; ++samples) {
    for (const std::int64_t batch_size : std::vector<std::int64_t>{1, 2, 7, 8, huge}) {
      for (int ranks = 1; ranks < 10; ++ranks) {
        std::int64_t next = 0;
        for (std::int64_t step = 0; step < Sharding{samples, batch_size}.steps(); ++step) {
          const std::int64_t batch = std::min(batch_size, samples - next);
          for (int rank = 0; rank < ranks; ++rank) {
            const Shard shard = Sharding{samples, batch_size, rank, ranks}.shard(step);
            ASSERT_TRUE(shard.first == next && shard.batch_count == batch && batch > 0 &&
                        std::abs(shard.count * ranks - batch) < ranks)
                << samples << " samples by " << batch_size << " on " << ranks;
            next += shard.count;
          }
        }
        ASSERT_EQ(next, samples);
      }
    }
  }
}

using Hdf5 = Folder;

TEST_F(Hdf5, ReadsBackEveryTypeAndShapeBitForBit) {
  std::vector<ArrayType> types{{DType::float32, {0}},
                               {DType::float32, {3, 0, 2}},
                               {DType::float64, {2, 600'001}},    // A row of several chunks.
                               {DType::float64, {17, 262'145}}};  // Several slabs.
  for (int dtype = 0; dtype <= static_cast<int>(DType::float64); ++dtype) {
    types.insert(types.end(), {{DType{dtype}, {}}, {DType{dtype}, {2, 3, 5}}});
  }
  const std::string noise = random_bytes(100'003);
  for (const ArrayType& type : types) {
    const auto size = std::accumulate(type.shape.begin(), type.shape.end(), size_of(type.dtype),
                                      std::multiplies<>());
    std::string written, read(size, '?');
    while (written.size() < size) written += type.dtype == DType::boolean ? "\1" : noise;
    written.resize(size);
    Hdf5File out(root / "a.h5", Hdf5File::Mode::create, {});
    out.write("model/é.weight", type, written.data());
    out.close();
    Hdf5File in(root / "a.h5", Hdf5File::Mode::read, {});
    EXPECT_TRUE(in.find("model/é.weight") == type) << name_of(type.dtype);
    in.read("model/é.weight", type, read.data());
    EXPECT_TRUE(read == written) << name_of(type.dtype) << " of " << size << " bytes";
  }
}

TEST_F(Hdf5, NamesWhatItCannotDo) {
  const fs::path path = root / "a.h5";
  EXPECT_TRUE(
      throws([&] { Hdf5File(path, Hdf5File::Mode::read, {}).close(); }, "a.h5: No such file"));
  Hdf5File file(path, Hdf5File::Mode::create, {});
  std::vector<float> numbers{1, 2};
  save_state(file, "a/b", numbers);
  file.make_group("table");
  file.write_texts("table/names", std::vector<std::string>{"x", ""});
  file.write_texts("table/none", {});
  EXPECT_FALSE(file.find("a") || file.find("c/d"));
  EXPECT_TRUE(throws([&] { file.find("table/names"); }, "not an array of numbers"));
  EXPECT_TRUE(throws([&] { save_state(file, "a/b", 1); }, "cannot write"));
  EXPECT_TRUE(throws([&] { load_state(file, "c", numbers); }, "has nothing for c"));
  EXPECT_TRUE(throws([&] { load_state(file, "a/b", numbers[0]); }, "has [2] for a/b"));
}

TEST_F(Hdf5, AnImpatientWriterDoesNotWaitForTheLibrary) {
  const std::lock_guard held(hdf5_mutex());
  auto writer = std::async(std::launch::async, [&] {
    Hdf5File(root / "a.h5", Hdf5File::Mode::create, {.timeout_seconds = 0.01}).close();
  });
  EXPECT_TRUE(throws([&] { writer.get(); }, "holds the HDF5 library"));
}

}  // namespace
}  // namespace hpsweep
