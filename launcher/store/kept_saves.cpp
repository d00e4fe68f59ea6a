#include "launcher/store/kept_saves.hpp"

#include <fmt/format.h>

#include <limits>
#include <string_view>
#include <system_error>
#include <utility>

#include "core/base/text.hpp"
#include "launcher/system/save_events.hpp"

namespace hpsweep {
namespace {

// A checkpoint whose name begins with "hpsweep-" is deleted once it is replaced.
constexpr std::string_view kept_prefix = "hpsweep-epoch";

std::int64_t written_at(const fs::path& path) {
  std::error_code missing;
  return fs::last_write_time(path, missing).time_since_epoch().count();
}

// The command may be changing the folder meanwhile. `visit` returns whether to enter the entry.
void visit_tree(const fs::path& folder, const auto& visit) {
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (!visit(*entry)) entry.disable_recursion_pending();
  }
}

std::uint64_t bytes_in(const fs::path& file) {
  std::error_code no_file;
  const std::uint64_t bytes = fs::file_size(file, no_file);
  return no_file ? 0 : bytes;
}

// It follows links, since the command may delete what they point to.
void copy_over(const fs::path& from, const fs::path& to) {
  with_retries([&] {
    fs::remove_all(to);
    make_directories(to.parent_path());
    fs::copy(from, to, fs::copy_options::recursive);
  });
}

void remove_tree(const fs::path& path) {
  with_retries([&] { fs::remove_all(path); });
}

}  // namespace

KeptSaves::KeptSaves(fs::path directory, std::string pattern)
    : directory_(std::move(directory)),
      copies_(directory_ / ".kept"),
      pattern_(std::move(pattern)) {}

void KeptSaves::rewind_to(const fs::path& copy, const Origin& origin, int epoch) {
  discard_after(epoch);
  for (const std::string& name : matches()) {
    if (written_at(directory_ / name) >= origin.written_at) remove_tree(directory_ / name);
  }
  copy_over(copy, directory_ / origin.name);
  restored_ = {origin.name, written_at(directory_ / origin.name)};
}

void KeptSaves::rewind_to_start() {
  discard_after(0);
  for (const std::string& name : matches()) remove_tree(directory_ / name);
}

std::uint64_t KeptSaves::new_bytes(const std::string& name) const {
  const fs::path path = directory_ / name;
  // A command may open its checkpoint for writing, and only read it.
  const bool is_as_restored =
      restored_ && restored_->name == name && restored_->written_at == written_at(path);
  std::uint64_t bytes = is_as_restored ? 0 : bytes_in(path);
  visit_tree(path, [&](const fs::path& entry) {
    bytes += bytes_in(entry);
    return true;
  });
  return bytes;
}

fs::path KeptSaves::unnamed(int number) const { return copies_ / std::to_string(number); }

KeptSaves::Origin KeptSaves::copy(const std::string& name, int number) const {
  copy_over(directory_ / name, unnamed(number));
  return {name, written_at(directory_ / name)};
}

void KeptSaves::discard(int number) const { remove_tree(unnamed(number)); }

fs::path KeptSaves::keep(int number, const Origin& origin, int epoch, int run) const {
  fs::path path = copies_ / fmt::format("{}{}-run{}-{}", kept_prefix, epoch, run,
                                        fs::path(origin.name).filename().string());
  remove_tree(path);
  with_retries([&] { fs::rename(unnamed(number), path); });
  return path;
}

void KeptSaves::discard_unnamed() const { discard_after(std::numeric_limits<int>::max()); }

// A run that was killed may have left copies that the journal never got.
void KeptSaves::discard_after(int epoch) const {
  std::error_code stays;
  visit_tree(copies_, [&](const fs::path& copy) {
    const std::string name = copy.filename();
    if (!name.starts_with(kept_prefix) ||
        parse_number<int>(split(name, '-')[1].substr(sizeof "epoch" - 1)) > epoch)
      fs::remove_all(copy, stays);
    return false;
  });
  fs::remove(copies_, stays);
}

std::vector<std::string> KeptSaves::matches() const {
  std::vector<std::string> names;
  visit_tree(directory_, [&](const fs::path& entry) {
    std::string name = entry.lexically_relative(directory_);
    if (entry == copies_) return false;
    if (tracing::checkpoint_length(pattern_, name) == 0) return true;
    names.push_back(std::move(name));
    return false;
  });
  return names;
}

std::optional<std::string> KeptSaves::largest_file() const {
  std::optional<std::string> largest;
  std::uint64_t most_bytes = 0;
  visit_tree(directory_, [&](const fs::path& entry) {
    if (const std::uint64_t bytes = bytes_in(entry); bytes > most_bytes) {
      most_bytes = bytes;
      largest = entry.lexically_relative(directory_);
    }
    return entry != copies_;
  });
  return largest;
}

}  // namespace hpsweep
