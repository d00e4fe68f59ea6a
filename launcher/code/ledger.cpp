#include "launcher/code/ledger.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <utility>

#include "core/base/backoff.hpp"
#include "core/base/text.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/store/paths.hpp"
#include "launcher/system/file_events.hpp"

namespace hpsweep {
namespace {

constexpr const char *listed_file = "listed", *edit_file = "edited";

std::string key_of(const std::string& name) { return tracing::Digest().add(name).text().data(); }

// Each file is its digest, a space, its name and a NUL. One that was cut short is left out.
void parse_files(const fs::path& path, CodeFiles& files) {
  const std::string text = read_file(path, 16 << 20).value_or("");
  auto records = split(text, '\0');
  records.pop_back();
  for (const std::string_view record : records) {
    const std::size_t space = record.find(' ');
    files.emplace(record.substr(space + 1), record.substr(0, space));
  }
}

// Writes the file unless it exists, which is atomic also on NFS.
void create_once(const fs::path& path, const CodeFiles& files) {
  if (is_there(path)) return;
  make_directories(path.parent_path());
  const auto file = File::try_open(path, O_WRONLY | O_CREAT | O_EXCL);
  if (!file && errno != EEXIST) fail_on_file("create", path, errno);
  std::string text;
  for (const auto& [name, digest] : files) text.append(digest).append(" ").append(name) += '\0';
  if (file) file->write(text);
}

}  // namespace

CodeLedger::CodeLedger(const fs::path& directory, const std::string& version)
    : folder_(directory / layout::ledger / version) {}

bool CodeLedger::exists() const { return is_there(folder_ / listed_file); }

void CodeLedger::begin(const CodeFiles& listed) const {
  create_once(folder_ / listed_file, listed);
}

CodeFiles CodeLedger::listed() const {
  CodeFiles files;
  parse_files(folder_ / listed_file, files);
  return files;
}

// By the time of the last change of status, since mv and cp -p keep the time of modification.
bool CodeLedger::is_newcomer(const std::string& name, const fs::path& file) const {
  struct stat began{}, made{};
  if (is_there(folder_ / key_of(name)) || ::stat((folder_ / listed_file).c_str(), &began) != 0 ||
      ::lstat(file.c_str(), &made) != 0)
    return false;
  return std::pair(made.st_ctim.tv_sec, made.st_ctim.tv_nsec) >
         std::pair(began.st_mtim.tv_sec, began.st_mtim.tv_nsec);
}

std::string CodeLedger::use(const std::string& name, const std::string& digest) {
  constexpr double seconds_to_be_written = 1;
  const fs::path path = folder_ / key_of(name);
  if (!is_there(path)) {
    if (!listed_ || listed_->empty()) listed_ = listed();
    create_once(path, {{name, listed_->contains(name) ? listed_->at(name) : digest}});
  }
  for (const Backoff backoff; backoff.waited() < seconds_to_be_written; backoff.pause()) {
    CodeFiles first;
    parse_files(path, first);
    if (first.contains(name)) return first.at(name);
  }
  // Its writer was killed, or the disk was full.
  replace_file(path, digest + " " + name + '\0');
  return digest;
}

CodeFiles CodeLedger::used() const {
  CodeFiles files;
  for (const fs::path& path : list_directory(folder_)) {
    if (path.filename() != listed_file) parse_files(path, files);
  }
  return files;
}

void CodeLedger::note_edit() const { File::try_open(folder_ / edit_file, O_WRONLY | O_CREAT); }

bool CodeLedger::has_met_edit() const { return is_there(folder_ / edit_file); }

fs::path claims_folder(const fs::path& directory) { return directory / layout::ledger / "written"; }

fs::path claim_of(const fs::path& directory, const std::string& name) {
  return claims_folder(directory) / key_of(name);
}

bool is_trial_output(const fs::path& directory, const std::string& name) {
  return !tracing::is_source(name) && is_there(claim_of(directory, name));
}

}  // namespace hpsweep
