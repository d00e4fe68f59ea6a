// Checkpoints on the disk. A thread stands for each rank, and HDF5 itself checks what is written.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <barrier>
#include <csignal>
#include <future>
#include <numeric>

#include "core/base/checkpoint_files.hpp"
#include "core/base/shape.hpp"
#include "core/checkpoint/reader.hpp"
#include "core/checkpoint/writer.hpp"
#include "hpsweep/trial.hpp"
#include "tests/core/folder.hpp"

namespace hpsweep {
namespace {

using Sizes = std::vector<std::int64_t>;
using Floats = std::vector<float>;

class ThreadRank final : public SavingRanks {
 public:
  struct Meeting {
    explicit Meeting(int ranks) : texts(ranks), barrier(ranks) {}
    std::vector<std::string> texts;
    std::barrier<> barrier;
  };

  ThreadRank(Meeting& meeting, int rank) : meeting_(meeting), rank_(rank) {}

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return std::ssize(meeting_.texts); }
  [[nodiscard]] std::string node_of(int /*rank*/) const override { return "node"; }
  std::vector<std::string> gather(std::string text) override {
    meeting_.texts[rank_] = std::move(text);
    meeting_.barrier.arrive_and_wait();
    auto all = rank_ == 0 ? meeting_.texts : std::vector<std::string>();
    meeting_.barrier.arrive_and_wait();
    return all;
  }
  std::string scatter(std::vector<std::string> texts) override {
    if (rank_ == 0) std::ranges::move(texts, meeting_.texts.begin());
    meeting_.barrier.arrive_and_wait();
    return meeting_.texts[rank_];
  }

 private:
  Meeting& meeting_;
  int rank_;
};

// The elements of that box of an array that counts up from 0.
std::vector<std::int32_t> counting(const Sizes& whole, const ArrayBox& box) {
  std::vector<std::int32_t> numbers(element_count(box.shape));
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    std::int64_t rest = i, stride = 1;
    for (std::size_t axis = whole.size(); axis-- > 0;
         rest /= box.shape[axis], stride *= whole[axis])
      numbers[i] += (box.start[axis] + rest % box.shape[axis]) * stride;
  }
  return numbers;
}

StatePiece int_shard(const Sizes& whole, const ArrayBox& box) {
  return {{DType::int32, box.shape}, StatePiece::Kind::shard, whole, box.start};
}

void write_counting(StateWriter& writer, const std::string& key, const Sizes& whole,
                    const ArrayBox& box) {
  const auto numbers = counting(whole, box);
  writer.write_piece(key, int_shard(whole, box), [&] { return numbers.data(); });
}

class Checkpoints : public Folder {
 protected:
  using Save = std::function<void(StateWriter&, int rank)>;

  [[nodiscard]] fs::path path() const { return root / "3.h5"; }

  // `between` runs once the ranks have taken their state, and before they write their copies.
  void save(
      int ranks, const Save& save_rank, std::uint64_t room = 0,
      const std::function<void()>& between = [] {}) {
    ThreadRank::Meeting meeting(ranks);
    std::vector<CopyBuffer> buffers(ranks);
    std::deque<CheckpointWriter> writers;
    std::vector<std::future<void>> taking;
    for (int rank = 0; rank < ranks; ++rank) {
      auto* writer =
          &writers.emplace_back(path(), CheckpointLabel{3, 7, 9, {{"lr", {0.5}}}}, [] {});
      taking.push_back(std::async(std::launch::async, [&, writer, rank] {
        WrittenState state([&](StateWriter& out) { save_rank(out, rank); });
        ThreadRank own(meeting, rank);
        writer->take(state, own, {&buffers[rank], room});
      }));
    }
    for (auto& rank : taking) rank.get();
    between();
    std::map<int, Fingerprint> parts;
    for (int rank = 0; rank < ranks; ++rank) {
      if (const auto part = writers[rank].write_part()) parts[rank] = *part;
    }
    saved = writers[0].commit([&](const std::set<int>& awaited) {
      EXPECT_EQ(awaited.size(), parts.size());
      return parts;
    });
  }

  void save(const Floats& weights) {
    save(1, [&](StateWriter& out, int) { save_state(out, "model/w", weights); });
  }

  [[nodiscard]] CheckpointReader open(int rank = 0, int ranks = 1) const {
    return {path(), saved.print, {rank, ranks, [] {}}};
  }

  static Floats floats_in(StateReader&& reader, const std::string& key = "model/w") {
    Floats numbers;
    load_state(reader, key, numbers);
    return numbers;
  }

  [[nodiscard]] Hdf5File in_hdf5() const { return {path(), Hdf5File::Mode::read, {}}; }

  // A file that only HDF5 has written, as in format 1.
  void save_with_hdf5(int version, const std::function<void(StateWriter&)>& fill) {
    Hdf5File file(path(), Hdf5File::Mode::create, {});
    file.set_attribute("/", "format_version", version);
    fill(file);
    file.close();
    saved.print = fingerprint(read_file(path()).value());
  }

  CheckpointWriter::Committed saved;
};

TEST_F(Checkpoints, ReadBackWithTheirLabelAndTheSameBytesEachTime) {
  save({1, 2, 3});
  const Fingerprint first = saved.print;
  EXPECT_EQ(floats_in(open()), (Floats{1, 2, 3}));
  EXPECT_EQ(listing(), "3.h5");
  save({1, 2, 3});
  EXPECT_TRUE(saved.print == first);
  Hdf5File file = in_hdf5();
  EXPECT_EQ(file.integer_attribute("format_version"), 2);
  EXPECT_EQ(file.integer_attribute("trial"), 3);
  EXPECT_EQ(file.integer_attribute("epoch"), 7);
  EXPECT_EQ(file.integer_attribute("ranks"), 1);
  EXPECT_NE(read_file(path())->find(R"({"lr": 0.5})"), std::string::npos);
}

TEST_F(Checkpoints, HaveTheCrcOfZlibAtAnySize) {
  for (const std::size_t size : {0, 63, 64, 65, 127, 128, 255, 256, 257, 1000, 600'001}) {
    const std::string bytes = random_bytes(size);
    EXPECT_EQ(fingerprint(bytes).crc, crc32_of(bytes)) << size;
  }
}

// HDF5 verifies each chunk's Fletcher-32, whose sums may be 0 or all ones.
TEST_F(Checkpoints, HoldEveryTypeAndShapeAsHdf5WouldHaveWrittenIt) {
  std::vector<ArrayType> types{{DType::float32, {0}},
                               {DType::float32, {3, 0, 2}},
                               {DType::uint8, {4097}},
                               {DType::float64, {2, 600'001}},
                               {DType::float32, {11, 262'145}}};
  for (int dtype = 0; dtype <= static_cast<int>(DType::float64); ++dtype)
    types.insert(types.end(), {{DType{dtype}, {}}, {DType{dtype}, {3, 3, 5}}});
  std::map<std::string, std::pair<ArrayType, std::string>> arrays;
  const std::string noise = random_bytes(100'003);
  for (const ArrayType& type : types) {
    std::string bytes;
    while (bytes.size() < byte_count(type)) bytes += noise;
    arrays[fmt::format("é/{}", arrays.size())] = {type, bytes.substr(0, byte_count(type))};
  }
  for (const char byte : {'\0', '\xff'})
    arrays[std::to_string(byte)] = {{DType::uint8, {70'000}}, std::string(70'000, byte)};
  save(1, [&](StateWriter& out, int) {
    for (const auto& [key, array] : arrays) out.write(key, array.first, array.second.data());
  });
  EXPECT_EQ(saved.print.crc, crc32_of(read_file(path(), 1 << 30).value()));
  EXPECT_EQ(saved.print.bytes, fs::file_size(path()));
  Hdf5File file = in_hdf5();
  CheckpointReader own = open();
  for (StateReader* reader : std::initializer_list<StateReader*>{&file, &own}) {
    for (const auto& [key, array] : arrays) {
      std::string read(array.second.size(), '?');
      EXPECT_TRUE(reader->find(key) == array.first) << key;
      reader->read(key, array.first, read.data());
      EXPECT_TRUE(read == array.second) << key;
    }
  }
}

TEST_F(Checkpoints, ConvertNumbersAndNameWhatTheyLack) {
  save({1, 2, 3});
  CheckpointReader reader = open();
  std::vector<double> wider;
  load_state(reader, "model/w", wider);
  EXPECT_EQ(wider, (std::vector<double>{1, 2, 3}));
  EXPECT_TRUE(throws([&] { load_state(reader, "c", wider); }, "has nothing for c"));
  EXPECT_TRUE(throws([&] { load_state(reader, "model/w", wider[0]); }, "has [3] for model/w"));
}

TEST_F(Checkpoints, HoldTheArraysAsTheyWereGivenWhateverRoomThereIsForCopies) {
  for (const std::uint64_t room : {16'000, 8000, 0}) {
    remove_checkpoint(path());
    Floats half(1000, static_cast<float>(room + 1));
    const Floats whole(2000, half[0]);
    const auto save_rank = [&](StateWriter& out, int rank) {
      for (const char* key : {"v", "w"}) sharded(key, half, {2000}, {1000L * rank}).save(out);
    };
    save(2, save_rank, room, [&] {
      EXPECT_EQ(listing().empty(), room == 16'000);  // Otherwise they have begun to write.
      std::ranges::fill(half, 0);
    });
    EXPECT_EQ(floats_in(open(), "v"), whole);
    EXPECT_EQ(floats_in(open(), "w"), whole);
  }
}

TEST_F(Checkpoints, FetchEqualStateOnceToCompareItAndGiveEachRankItsOwn) {
  std::array<int, 3> fetches{};
  const Floats weights(2 << 20, 1);
  save(3, [&](StateWriter& out, int rank) {
    out.write_piece("w", {{DType::float32, {std::ssize(weights)}}}, [&] {
      ++fetches.at(rank);
      return weights.data();
    });
    save_state(out, "offset", Floats{rank == 0 ? 0.0F : 1.0F});
    // One rank has a group where another has an array.
    save_state(out, rank == 0 ? "kept" : rank == 1 ? "kept/0" : "last", Floats(rank, 5));
  });
  EXPECT_EQ(fetches, (std::array{1, 1, 1}));
  EXPECT_EQ(listing(), "3.h5");
  EXPECT_LT(saved.print.bytes, 1.01 * sizeof(float) * weights.size());
  EXPECT_TRUE(saved.needs_same_ranks);
  EXPECT_EQ(floats_in(open(0, 3), "offset"), Floats{0});
  EXPECT_EQ(floats_in(open(2, 3), "offset"), Floats{1});
  EXPECT_EQ(floats_in(open(1, 3), "kept/0"), Floats{5});
  EXPECT_FALSE(open(1, 3).find("kept") || open(1, 3).find("last"));
  EXPECT_EQ(floats_in(in_hdf5(), "hpsweep/ranks/2/offset"), Floats{1});
  EXPECT_EQ(floats_in(in_hdf5(), "last"), (Floats{5, 5}));
  EXPECT_TRUE(throws([&] { std::ignore = open(0, 2); }, "set trial.ranks = 3"));
}

TEST_F(Checkpoints, GiveANewRankTheLooseStateOfRank0) {
  save(2, [](StateWriter& out, int rank) {
    Floats own(rank == 0 ? 1 : 2 << 20, rank + 1.0F);
    loose("100%", own).save(out);
  });
  EXPECT_FALSE(saved.needs_same_ranks);
  EXPECT_EQ(floats_in(open(1, 3), "100%"), Floats(2 << 20, 2));
  EXPECT_EQ(floats_in(open(2, 3), "100%"), Floats{1});
  EXPECT_EQ(floats_in(in_hdf5(), "hpsweep/ranks/1/100%"), Floats(2 << 20, 2));
}

TEST_F(Checkpoints, GiveAnyBoxOfAnArrayHoweverItWasCut) {
  const Sizes whole{5, 7, 3};
  const std::vector<std::vector<ArrayBox>> boxes{{{{0, 0, 0}, {2, 7, 3}}},
                                                 {{{2, 0, 0}, {3, 3, 3}}, {{2, 3, 2}, {3, 4, 1}}},
                                                 {{{2, 3, 0}, {3, 4, 2}}, {{5, 0, 0}, {0, 7, 3}}},
                                                 {{{0, 0, 0}, {2, 7, 3}}}};
  save(4, [&](StateWriter& out, int rank) {
    for (const ArrayBox& box : boxes[rank]) write_counting(out, "w", whole, box);
    if (rank == 0) write_counting(out, "first's", {2}, ArrayBox::whole({2}));
    if (rank == 2) write_counting(out, "scalar", {}, {});
    write_counting(out, "empty", {0, 2}, ArrayBox::whole({0, 2}));
  });
  EXPECT_FALSE(saved.needs_same_ranks);
  EXPECT_EQ(listing(), "3.h5, 3.parts, 3.parts/rank0.h5, 3.parts/rank1.h5, 3.parts/rank2.h5");
  Hdf5File file = in_hdf5();
  CheckpointReader own = open(6, 7);
  for (StateReader* reader : std::initializer_list<StateReader*>{&file, &own}) {
    for (const auto& [key, shape] : std::map<std::string, Sizes>{
             {"w", whole}, {"first's", {2}}, {"scalar", {}}, {"empty", {0, 2}}}) {
      std::vector<std::int32_t> numbers(element_count(shape), -7);
      reader->read(key, {DType::int32, shape}, numbers.data());
      EXPECT_EQ(numbers, counting(shape, ArrayBox::whole(shape))) << key;
    }
  }
  Random random(1);
  for (int draw = 0; draw < 300; ++draw) {
    ArrayBox box;
    for (const std::int64_t extent : whole) {
      box.start.push_back(random.below(extent));
      box.shape.push_back(1 + random.below(extent - box.start.back()));
    }
    std::vector<std::int32_t> numbers(element_count(box.shape), -7);
    own.read_shard("w", int_shard(whole, box), numbers.data());
    ASSERT_EQ(numbers, counting(whole, box)) << draw;
  }
  EXPECT_TRUE(throws([&] { own.read_shard("w", int_shard(whole, {{4, 0, 0}, {2, 1, 1}}), &own); },
                     "needs [2, 1, 1] from [4, 0, 0]"));
}

TEST_F(Checkpoints, GiveColumnsOfAnArrayOfSeveralChunks) {
  const Sizes whole{7, 400'001};
  save(1, [&, all = counting(whole, ArrayBox::whole(whole))](StateWriter& out, int) {
    out.write("w", {DType::int32, whole}, all.data());
  });
  const ArrayBox box{{1, 399'000}, {6, 1001}};
  std::vector<std::int32_t> numbers(element_count(box.shape));
  open().read_shard("w", int_shard(whole, box), numbers.data());
  EXPECT_EQ(numbers, counting(whole, box));
}

TEST_F(Checkpoints, AreCalledDamagedIfAnyFileIsFlippedCutOrGone) {
  Floats half{1, 2};
  save(2,
       [&](StateWriter& out, int rank) { sharded("model/w", half, {4}, {2L * rank}).save(out); });
  for (const std::string name : {"3.h5", "3.parts/rank1.h5"}) {
    const std::string whole = read_file(root / name).value();
    for (std::size_t at = 0; at < whole.size(); at += at + 300 < whole.size() ? 41 : 1) {
      std::string flipped = whole;
      flipped[at] ^= 1;
      for (const std::string& damaged : {flipped, whole.substr(0, at)}) {
        write(name, damaged);
        ASSERT_TRUE(throws<DamagedCheckpoint>([&] { floats_in(open()); }, name + " is damaged"))
            << at;
      }
    }
    fs::remove(root / name);
    EXPECT_TRUE(throws<DamagedCheckpoint>([&] { floats_in(open()); }, name + " is missing"));
    write(name, whole);
  }
  fs::remove(root / "3.parts/rank1.h5");
  CheckpointReader reader = open(0, 2);
  sharded("model/w", half = {0, 0}, {4}, {0}).load(reader);
  EXPECT_EQ(half, (Floats{1, 2})) << "a rank reads only the parts that it needs";
  EXPECT_TRUE(std::isnan(floats_in(in_hdf5()).at(2)));
}

TEST_F(Checkpoints, VerifyALargeChunkAsTheyReadIt) {
  save(Floats(3 << 20, 1));
  std::string bytes = read_file(path(), 1 << 30).value();
  bytes[bytes.size() / 2] ^= 1;
  write(path(), bytes);
  EXPECT_TRUE(throws<DamagedCheckpoint>([&] { floats_in(open()); }, "3.h5 is damaged"));
}

TEST_F(Checkpoints, OfFormat1GiveEachRankItsGenerators) {
  save_with_hdf5(1, [](StateWriter& out) {
    save_state(out, "model/w", Floats{1, 2, 3});
    save_state(out, "random/generators/0", Floats{4});
    save_state(out, "random/generators/1", Floats{5});
  });
  EXPECT_EQ(floats_in(open(1, 3)), (Floats{1, 2, 3}));
  EXPECT_EQ(floats_in(open(1, 3), generators_key), Floats{5});
  EXPECT_EQ(floats_in(open(2, 3), generators_key), Floats{4});
  saved.print.crc ^= 1;
  EXPECT_TRUE(throws<DamagedCheckpoint>([&] { floats_in(open()); }, "3.h5 is damaged"));
}

TEST_F(Checkpoints, OfALaterFormatAreRefused) {
  save_with_hdf5(3, [](StateWriter&) {});
  EXPECT_TRUE(throws([&] { floats_in(open()); }, "use a newer hpsweep"));
}

TEST_F(Checkpoints, ThatFailLeaveTheOldFileAndNoOther) {
  save({1});
  int calls = 0;
  const auto unsteady = [&](StateWriter& out, int) {
    save_state(out, "step", 1);
    save_state(out, "history", Floats(++calls));
  };
  EXPECT_TRUE(throws([&] { save(1, unsteady); }, "history: its save_state gave other arrays"));
  EXPECT_EQ(listing(), "3.h5");
  EXPECT_EQ(floats_in(open()), Floats{1});
}

// A limit on the size of files stands in for the disk.
TEST_F(Checkpoints, SayWhenTheDiskIsFullWhereverItFills) {
  const Floats weights(2 << 20, 1);
  save(weights);
  const std::uint64_t bytes = saved.print.bytes;
  std::signal(SIGXFSZ, SIG_IGN);
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  for (const rlim_t room : std::vector<rlim_t>{0, 100, 1 << 20, bytes / 2 + 1000, bytes - 1}) {
    const rlimit tight{room, usual.rlim_max};
    setrlimit(RLIMIT_FSIZE, &tight);
    const auto outcome = throws<OutOfSpace>([&] { save(weights); }, "free some space");
    setrlimit(RLIMIT_FSIZE, &usual);
    EXPECT_TRUE(outcome) << room << " bytes";
    EXPECT_EQ(listing(), "3.h5");
  }
  EXPECT_EQ(floats_in(open()), weights);
}

}  // namespace
}  // namespace hpsweep
