#include "launcher/views/logs.hpp"

#include <fcntl.h>

#include "launcher/store/layout.hpp"

namespace hpsweep {
namespace {

void append_capped(const fs::path& path, std::string text, bool on_new_line) {
  constexpr int flags = O_RDWR | O_CREAT | O_APPEND;
  auto file = File::try_open(path, flags);
  if (!file) {
    make_directories(path.parent_path());
    file.emplace(path, flags);
  }
  const std::uint64_t size = file->size();
  if (on_new_line && size > 0 && file->read(size - 1, 1) != "\n") text.insert(0, "\n");
  if (size + text.size() <= 4 * layout::log_end_bytes) return file->write(text);

  text.insert(0, file->read(0, size));
  text.replace(layout::log_end_bytes, text.size() - 2 * layout::log_end_bytes, layout::log_gap);
  PendingFile pending(path);
  File(pending.temporary(), O_WRONLY | O_CREAT | O_TRUNC).write(text);
  pending.commit();
}

}  // namespace

void Logs::add_output(TrialId trial, std::string text) {
  constexpr std::size_t most_queued_bytes = 64 << 20;
  if (*queued_bytes_ < most_queued_bytes) post(trial, std::move(text), false);
}

void Logs::add_note(TrialId trial, std::string_view note) {
  post(trial, fmt::format("[hpsweep] {}\n", note), true);
}

void Logs::post(TrialId trial, std::string text, bool on_new_line) {
  *queued_bytes_ += text.size();
  writer_.post([path = directory_ / layout::log(trial), text = std::move(text), on_new_line,
                queued = queued_bytes_] {
    *queued -= text.size();
    append_capped(path, text, on_new_line);
  });
}

}  // namespace hpsweep
