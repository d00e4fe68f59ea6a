#include "launcher/views/logs.hpp"

#include <fcntl.h>

#include <map>

#include "core/base/duration.hpp"
#include "launcher/store/layout.hpp"

namespace hpsweep {

// Opening a file is a request to a parallel file system's one metadata server, so a log stays open
// between writes. It is closed now and then, since only that makes NFS show it on other nodes.
class Logs::OpenFiles {
 public:
  void append_capped(const fs::path& path, std::string text, bool on_new_line) {
    const File& file = open(path);
    const std::uint64_t size = file.size();
    if (on_new_line && size > 0 && file.read(size - 1, 1) != "\n") text.insert(0, "\n");
    if (size + text.size() <= 4 * layout::log_end_bytes) return file.write(text);

    text.insert(0, file.read(0, size));
    files_.erase(path);
    text.replace(layout::log_end_bytes, text.size() - 2 * layout::log_end_bytes, layout::log_gap);
    PendingFile pending(path);
    pending.create().write(text);
    pending.commit();
  }

  void close_all() { files_.clear(); }

 private:
  const File& open(const fs::path& path) {
    constexpr int flags = O_RDWR | O_CREAT | O_APPEND;
    constexpr std::size_t most_open = 256;
    if (const auto found = files_.find(path); found != files_.end()) return found->second;
    if (files_.size() == most_open) files_.erase(std::prev(files_.end()));
    auto file = File::try_open(path, flags);
    if (!file) {
      close_all();  // The process may be out of descriptors.
      make_directories(path.parent_path());
      file.emplace(path, flags);
    }
    return files_.emplace(path, std::move(*file)).first->second;
  }

  std::map<fs::path, File> files_;
};

Logs::Logs(fs::path directory)
    : directory_(std::move(directory)), files_(std::make_shared<OpenFiles>()) {}

void Logs::poll() {
  if (!opened_at_ || steady_seconds() - *opened_at_ < layout::log_open_seconds) return;
  opened_at_.reset();
  writer_.post([files = files_] { files->close_all(); });
}

void Logs::add_output(TrialId trial, std::string text) {
  constexpr std::size_t most_queued_bytes = 64 << 20;
  if (*queued_bytes_ < most_queued_bytes) post(trial, std::move(text), false);
}

void Logs::add_note(TrialId trial, std::string_view note) {
  post(trial, fmt::format("[hpsweep] {}\n", note), true);
}

void Logs::post(TrialId trial, std::string text, bool on_new_line) {
  *queued_bytes_ += text.size();
  if (!opened_at_) opened_at_ = steady_seconds();
  writer_.post([path = directory_ / layout::log(trial), text = std::move(text), on_new_line,
                queued = queued_bytes_, files = files_] {
    *queued -= text.size();
    files->append_capped(path, text, on_new_line);
  });
}

}  // namespace hpsweep
