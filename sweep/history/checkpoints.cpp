#include "sweep/history/checkpoints.hpp"

#include <algorithm>
#include <iterator>
#include <string_view>
#include <utility>

#include "core/base/error.hpp"
#include "core/base/text.hpp"

namespace hpsweep {
namespace {

// The name is later joined to a directory, and the file deleted. It is one of checkpoints/, or a
// path under the trial's own directory.
void check_file_name(TrialId trial, std::string_view name) {
  const auto parts = split(name, '/');
  const bool own = parts.size() > 2 && parts[0] == "trials" && parts[1] == std::to_string(trial);
  const auto is_odd = [](std::string_view part) {
    return part.empty() || part == "." || part == ".." || part.find('\0') != part.npos;
  };
  if (parts.empty() || (!own && parts.size() > 1) || std::ranges::any_of(parts, is_odd)) {
    fail("it names a file outside the checkpoints");
  }
}

// Returns whether the trial held the file. It looks from the end, since a trial's many checkpoints
// are released newest first.
bool forget_checkpoint(TrialRecord& trial, const std::string& file) {
  std::vector<Checkpoint>& held = trial.checkpoints;
  const auto found = std::ranges::find(held.rbegin(), held.rend(), file, &Checkpoint::file);
  if (found == held.rend()) return false;
  held.erase(std::prev(found.base()));
  return true;
}

}  // namespace

const Params& Checkpoints::params_at(const TrialRecord& trial, int epoch) const {
  if (trial.copies.empty()) return trial.params;
  const auto later = std::ranges::lower_bound(trial.copies, epoch, {},
                                              [&](int index) { return copies_[index]->epoch; });
  return later == trial.copies.begin() ? trial.first_params : copies_[*std::prev(later)]->params;
}

void Checkpoints::undo_copies_from(TrialRecord& trial, int epoch) const {
  while (!trial.copies.empty() && copies_[trial.copies.back()]->epoch >= epoch) {
    trial.copies.pop_back();
    trial.params = trial.copies.empty() ? trial.first_params : copies_[trial.copies.back()]->params;
  }
}

// A trial that has lost a checkpoint goes back to the parameters of the latest one that is left.
void Checkpoints::on(const Started& /*record*/, TrialRecord& trial) const {
  const Checkpoint* from = trial.checkpoints.empty() ? nullptr : &trial.checkpoints.back();
  undo_copies_from(trial, from ? from->epoch + (from->follows_copy ? 1 : 0) : 0);
  trial.ancestor = from ? std::optional(from->ancestor) : std::nullopt;
}

// Code that saves by itself may train an epoch again, and save it under another name.
void Checkpoints::on(const Reported& record, TrialRecord& trial) {
  if (record.epoch > trial.epochs()) return;
  for (Checkpoint& held : trial.checkpoints) {
    if (held.is_users() && held.epoch >= record.epoch) held.outdated = true;
  }
}

void Checkpoints::on(const Concluded& record, TrialRecord& trial) const {
  if (trial.verdict == Verdict::pause) undo_copies_from(trial, record.epoch);
}

void Checkpoints::on(const Saved& record, TrialRecord& trial) {
  check_file_name(record.trial, record.checkpoint.file);
  if (record.checkpoint.needs_same_ranks && record.checkpoint.ranks < 1)
    fail("it binds a checkpoint to {} ranks", record.checkpoint.ranks);
  // Listed twice, a file that was written again would be released with its older self.
  forget_checkpoint(trial, record.checkpoint.file);
  // A checkpoint that the trial wrote while pausing goes before the donor's, from which it resumes.
  const bool copy_awaits = trial.copy_awaits();
  Checkpoint& saved =
      *trial.checkpoints.insert(trial.checkpoints.end() - (copy_awaits ? 1 : 0), record.checkpoint);
  saved.follows_copy = !copy_awaits;
  saved.ancestor = trial.ancestor.value_or(trial.id);
  ++trial.saves;
}

void Checkpoints::on(const Released& record, TrialRecord& trial) {
  // The name of a file that the trial holds was checked when the trial or its donor saved it.
  if (!forget_checkpoint(trial, record.file)) check_file_name(record.trial, record.file);
}

void Checkpoints::on(const Dropped& record, TrialRecord& trial) {
  forget_checkpoint(trial, record.file);
  const auto shared = borrowers_.find(record.file);
  if (shared != borrowers_.end() && --shared->second == 0) borrowers_.erase(shared);
}

void Checkpoints::on(const Copied& record, TrialRecord& trial, const TrialRecord& donor) {
  if (donor.checkpoints.empty()) fail("it copies trial {}, which has no checkpoint", donor.id);
  Checkpoint checkpoint = donor.checkpoints.back();
  copies_.push_back(
      std::make_shared<Copy>(Copy{trial.id, donor.id, trial.epochs(), checkpoint.epoch,
                                  donor.copies.empty() ? -1 : donor.copies.back(), record.params}));
  if (trial.copies.empty()) trial.first_params = trial.params;
  trial.copies.push_back(static_cast<int>(copies_.size()) - 1);
  trial.params = record.params;
  if (trial.id == donor.id) return;
  // A trial may borrow the same file twice in a row, and then counts as one borrower.
  if (!forget_checkpoint(trial, checkpoint.file)) ++borrowers_[checkpoint.file];
  checkpoint.epoch = trial.epochs();
  checkpoint.borrowed = checkpoint.follows_copy = true;
  trial.checkpoints.push_back(std::move(checkpoint));
}

}  // namespace hpsweep
