#include "sweep/history/journal.hpp"

#include "core/base/fields.hpp"
#include "core/base/files.hpp"

namespace hpsweep {
namespace {

constexpr std::size_t checksum_digits = 8;

bool is_header(std::string_view body) {
  return body.starts_with(journal_tag) && body.substr(journal_tag.size()).starts_with('\t');
}

}  // namespace

void append_checksummed(std::string& journal, std::string_view body) {
  fmt::format_to(std::back_inserter(journal), "{:08x}\t{}\n", crc32_of(body), body);
}

std::optional<std::string_view> checked_body(std::string_view line) {
  if (line.size() <= checksum_digits || line[checksum_digits] != '\t') return std::nullopt;
  const std::string_view body = line.substr(checksum_digits + 1);
  std::uint32_t crc = crc32_of(body);
  for (std::size_t digit = checksum_digits; digit-- > 0; crc >>= 4) {
    if (line[digit] != "0123456789abcdef"[crc & 15]) return std::nullopt;
  }
  return body;
}

std::string journal_header() {
  std::string header;
  append_checksummed(header, fmt::format("{}\t{}", journal_tag, journal_format));
  return header;
}

void append_line(std::string& journal, const Record& record) {
  append_checksummed(journal, encode(record));
}

void JournalParser::feed(std::string_view bytes) {
  for (auto end = bytes.find('\n'); end != bytes.npos; end = bytes.find('\n')) {
    if (partial_.empty()) {
      take_line(bytes.substr(0, end));
    } else {
      take_line(partial_ += bytes.substr(0, end));
      partial_.clear();
    }
    bytes.remove_prefix(end + 1);
  }
  partial_ += bytes;
}

void JournalParser::take_line(std::string_view line) {
  ++lines_;
  const auto body = checked_body(line);
  if (lines_ == 1 && !(body && is_header(*body))) {
    throw JournalDamage("it is not the header of an hpsweep journal", 1, 0);
  }
  if (!body) {
    if (!first_bad_line_) first_bad_line_ = lines_;
    return;
  }
  if (first_bad_line_) throw JournalDamage("its checksum is wrong", *first_bad_line_, sound_bytes_);

  if (is_header(*body)) {
    const std::string_view version = body->substr(journal_tag.size() + 1);
    format_ = parse_number<int>(version).value_or(0);
    if (format_ < 1 || format_ > journal_format) {
      fail(
          "the journal has format {}, from a later release, and this one reads up to format {}; "
          "use a newer hpsweep",
          first_line(version, 20), journal_format);
    }
  } else {
    try {
      consume_(is_current_format() ? decode<Record>(*body) : migration_.read(*body, format_));
    } catch (const Error& error) {
      throw JournalDamage(error.what(), lines_, sound_bytes_);
    }
  }
  sound_bytes_ += line.size() + 1;
}

}  // namespace hpsweep
