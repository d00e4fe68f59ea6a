#include "launcher/system/tracer/claims.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>

namespace hpsweep::tracing {
namespace {

constexpr int most_naps = 250;

void nap() {
  constexpr timespec two_milliseconds{0, 2'000'000};
  ::syscall(SYS_nanosleep, &two_milliseconds, nullptr);
}

// The file may have more after whole lines, and after whole blocks, where the copy may have been
// made in the middle of a long write.
bool begins_with(const RawFile& file, const RawFile& copy) {
  std::array<char, 4096> one, other;
  for (bool is_first = true;; is_first = false) {
    const Text kept = copy.read(one), now = file.read(other);
    if (!now.starts_with(kept)) return false;
    if (kept.size() < one.size()) return kept == now || kept.ends_with('\n') || !is_first;
  }
}

}  // namespace

Claim::Claim(const Context& context, Text name)
    : context_(context), path_{context.claims, "/", Digest().add(name).text().data()} {}

Text Claim::holder() {
  for (int naps = 0; naps < most_naps; ++naps, nap()) {
    const RawFile file(path_, O_RDONLY);
    text_ = file.read(block_);
    if (!file.is_open() || !text_.empty()) break;  // An empty claim is being written.
  }
  Text rest = text_;
  return take_field(rest, ' ');
}

bool Claim::is_of_running_trial() {
  const Text trial = holder();
  return !trial.empty() && trial != context_.trial && !text_.ends_with(ended_mark);
}

// A file that is missing is about to be made, or has been deleted. An empty one may be open.
void Claim::await_content(const Path& file) {
  for (int naps = 0; is_of_running_trial(); ++naps, nap()) {
    const auto status = status_of(file);
    if (status ? status->st_size > 0 || naps >= 2 * most_naps : naps >= most_naps) return;
  }
}

// It copies, because moving the file would part it from those that have it open or locked.
Text Claim::keep_content(const Path& file, Text mark) {
  const Text trial = holder();
  if (trial.empty() || trial == context_.trial) return {};
  const auto status = status_of(file);
  if (!status || !S_ISREG(status->st_mode)) return {};
  // An empty copy tells the rank that the two trials may have had the file open at once.
  if (status->st_size == 0 && text_.ends_with(ended_mark)) return {};
  const Path kept{path_.text(), ".", trial, mark}, unfinished{kept.text(), ".by-", context_.trial};
  const RawFile copy(unfinished, O_WRONLY | O_CREAT | O_TRUNC, status->st_mode & 0777);
  if (!copy.copy_from(RawFile(file, O_RDONLY))) {
    ::syscall(SYS_unlinkat, AT_FDCWD, unfinished.c_str(), 0);
    return {};
  }
  ::syscall(SYS_renameat2, AT_FDCWD, unfinished.c_str(), AT_FDCWD, kept.c_str(), 0);
  return text_;
}

std::optional<bool> Claim::has_own_content(const Path& file) const {
  for (const Text mark : {edited_mark, Text()}) {
    const RawFile copy(Path{path_.text(), ".", context_.trial, mark}, O_RDONLY);
    if (!copy.is_open()) continue;
    const RawFile now(file, O_RDONLY);
    return !now.is_open() || begins_with(now, copy);
  }
  return std::nullopt;
}

bool Claim::take_if_free() const {
  if (!status_of(Path{context_.claims})) make_folders(context_.claims);
  const RawFile claim(path_, O_WRONLY | O_CREAT | O_EXCL);
  claim.write(context_.trial);
  return claim.is_open();
}

void Claim::take() const { RawFile(path_, O_WRONLY | O_CREAT | O_TRUNC).write(context_.trial); }

}  // namespace hpsweep::tracing
