#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "core/base/error.hpp"
#include "sweep/history/migration.hpp"
#include "sweep/history/records.hpp"

// The journal's bytes: a header line, then a checksummed line for each record.
namespace hpsweep {

constexpr int journal_format = 6;
// That of the header. A release with a later format appends a header before its first record.
constexpr std::string_view journal_tag = "hpsweep-journal";

// The files between jobs have such lines too. A line is given here without its line end.
void append_checksummed(std::string& journal, std::string_view body);
std::optional<std::string_view> checked_body(std::string_view line);

std::string journal_header();
void append_line(std::string& journal, const Record& record);

class JournalDamage : public Error {
 public:
  JournalDamage(const std::string& cause, std::uint64_t line_number, std::uint64_t sound)
      : Error(cause), line(line_number), sound_bytes(sound) {}
  std::uint64_t line;
  std::uint64_t sound_bytes;  // Everything before the damaged line.
};

// Takes a journal in pieces of any size. Bad lines with no good one after them are a torn tail,
// left by a crash; any other bad line throws JournalDamage. A later format throws Error.
class JournalParser {
 public:
  explicit JournalParser(std::function<void(const Record&)> consume)
      : consume_(std::move(consume)) {}

  void feed(std::string_view bytes);

  // Up to the end of the last good line.
  [[nodiscard]] std::uint64_t sound_bytes() const { return sound_bytes_; }
  // Whether the tail holds whole lines that are bad, and not just the start of one.
  [[nodiscard]] bool tail_is_damaged() const { return first_bad_line_.has_value(); }
  [[nodiscard]] bool is_current_format() const { return format_ == journal_format; }

 private:
  void take_line(std::string_view line);

  std::function<void(const Record&)> consume_;
  Migration migration_;
  std::string partial_;
  int format_ = 0;
  std::uint64_t lines_ = 0, sound_bytes_ = 0;
  std::optional<std::uint64_t> first_bad_line_;
};

}  // namespace hpsweep
