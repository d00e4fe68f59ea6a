#include "sweep/history/journal.hpp"

#include "core/base/fields.hpp"
#include "core/base/files.hpp"
#include "sweep/study/study.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/sweep/configs.hpp"
#include "tests/sweep/inline_search.hpp"

namespace hpsweep {
namespace {

void resume_from(std::string_view journal) {
  static const Config config = config_of(
      "trials = 9\nscore = 'best'\n[params]\nx.int = [1, 9]\n[search]\nalgorithm = 'grid'\n"
      "[scheduler]\nalgorithm = 'asha'\n[checkpoint]\nkeep = 1\n[stop]\nsweep.loss = '< 0'");
  InlineSearchStudy study(config);
  JournalParser parser([&](const Record& record) {
    const std::string line = encode(record);
    require(encode(decode<Record>(line)) == line, "a record reads back");
    study.replay(record);
  });
  try {
    parser.feed(journal.substr(0, journal.size() / 2));
    parser.feed(journal.substr(journal.size() / 2));
  } catch (const Error&) {
    return;
  }
  require(parser.sound_bytes() <= journal.size(), "the sound part lies within the journal");

  study.launch({});
  study.retry_failed();
  while (const auto work = study.next(0, 0)) {
    study.report(work->trial, {1, 0, {{"loss", 1}}, false, true}, false, 0);
    study.returned(work->trial, 0);
  }
  require(study.history().trials().count_ended() == study.history().size(),
          "what was read can be finished");
}

}  // namespace

void fuzz(std::string_view input) {
  resume_from(input);
  // The fuzzer would never guess a checksum.
  std::string journal = journal_header();
  for (const std::string_view line : split(trim(input), '\n')) {
    journal += fmt::format("{:08x}\t{}\n", crc32_of(line), line);
  }
  resume_from(journal);
}

}  // namespace hpsweep
