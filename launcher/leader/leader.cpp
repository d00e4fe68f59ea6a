#include "launcher/leader/leader.hpp"

#include "launcher/store/arrays.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/store/manifest.hpp"
#include "launcher/store/notes.hpp"
#include "launcher/system/streams.hpp"
#include "launcher/system/version.hpp"

namespace hpsweep {
namespace {

// The files of an earlier leader's jobs may be left from a crash, or those jobs may be at work. If
// they are, they connect to the new leader within a second.
bool other_jobs_answer(const fs::path& directory, const std::string& term,
                       const std::function<void()>& keep_alive) {
  constexpr double timeout_seconds = 5;
  for (const Backoff backoff; backoff.waited() < timeout_seconds; sleep_seconds(0.05)) {
    const std::vector<Connection> all = list_connections(directory);
    const auto has_returned = [&](const Connection& it) { return it.term == term && it.returns; };
    if (std::ranges::any_of(all, has_returned)) return true;
    if (std::ranges::count(all, term, &Connection::term) == std::ssize(all)) return false;
    keep_alive();
  }
  return false;
}

}  // namespace

Leader::Leader(JobContext& job, std::unique_ptr<DirectoryLock> lock)
    : job_(job), study_(job.config), mailboxes_(job.config.directory, lock->term(), job.disk) {
  const fs::path& path = job.config.directory;
  const Relay& relay = job.relay;
  const auto keep_alive = [&job, &held = *lock] {
    job.transport.keep_alive();
    held.renew();
  };
  takes_over_ = relay.has_joined() || other_jobs_answer(path, lock->term(), keep_alive);
  if (takes_over_ && !job.options.join) {
    fail(
        "{} is in use by jobs that were started with --join; pass --join to add this job to them, "
        "end them with hpsweep stop, or set another sweep.directory",
        path.string());
  }
  if (relay.has_joined() && !is_there(path / layout::journal))
    fail("the journal in {} was moved or deleted; this job writes no more there", path.string());
  const bool fresh =
      relay.asks_for_fresh_start() && !takes_over_ && prepare_fresh_start(path, relay.job().array);
  const DirectoryLock::Check check_lock = lock->check();
  directory_.emplace(
      study_, std::move(lock),
      SweepDirectory::Opening{
          .fresh = fresh,
          .others_run = takes_over_,
          .note = [](const std::string& note) { write_error("hpsweep: " + note + "\n"); },
          .keep_alive = keep_alive});
  const bool has_all_events = event_files_are_whole(study_.config(), study_.history());

  job.transport.keep_alive();
  began_ = job.now().awake;
  const Effects effects =
      coordinator_.handle(event::Launch{job.relay.offer(job.now()), version, takes_over_,
                                        read_crash_notes(path), sweep_was_asked_to_stop(path)},
                          job.now());
  if (effects.exit) throw Error(effects.exit->message, effects.exit->status);
  directory_->journal().add(effects.records);
  directory_->write_journal();
  if (!takes_over_) directory_->begin_launch(job.config_text);
  job.views.begin_leading(study_.config(), study_.history(), check_lock, has_all_events);
  job.carry_out(effects);
  job.views.show(effects);
}

Leader::~Leader() { job_.views.end_leading(); }

Closing Leader::run() {
  search_.emplace(study_.config(), job_.world);
  requests_.emplace(directory_->path(), study_.history(), directory_->journal(),
                    [this](const Event& event) {
                      if (closing_) return false;
                      handle(event);
                      return true;
                    });
  std::optional<event::Fatal> fatal;
  const auto guarded = [&](const auto& step) {
    try {
      step();
    } catch (const std::exception& error) {
      fatal = {error.what(), exit_status_of(error)};
    }
  };
  for (bool is_first = true; !closing_; is_first = false) {
    guarded([&] {
      if (fatal) handle(*std::exchange(fatal, std::nullopt));
      if (is_first) requests_->take_now();
      if (!closing_) poll_jobs();
      if (!closing_ && (is_first || job_.now().awake - ticked_at_ >= Monitor::tick_seconds)) tick();
      if (!closing_) take_messages();
    });
  }
  guarded([this] { commit(); });
  search_.reset();
  if (fatal) note_failure(*closing_, fatal->message);
  return *closing_;
}

void Leader::handle(const Event& event) {
  Effects effects = coordinator_.handle(event, job_.now());
  if (effects.exit) closing_ = effects.exit;
  if (effects.search) search_->post(std::move(*effects.search));
  if (journal_is_whole_ && directory_) {
    JournalWriter& journal = directory_->journal();
    journal.add(effects.records);
    mailboxes_.queue(effects, job_.transport.now());
    // If the end of another job's run were lost with the journal's end, the next leader would adopt
    // that run and its checkpoint. After the close no sync may follow, and only this job's runs
    // speak.
    const bool had_closed = closing_ && !effects.exit;
    for (const std::string& file : effects.files_to_delete) {
      had_closed ? directory_->delete_checkpoint(file)
                 : journal.once_synced(CheckpointDeletion(directory_->path(), file));
    }
    job_.views.show(effects);
  }
  unsent_.push_back(std::move(static_cast<Orders&>(effects)));
}

// Writes the records of the events so far, and then gives this job's ranks their orders.
void Leader::commit() {
  std::exception_ptr unwritten;
  try {
    if (journal_is_whole_ && directory_ && directory_->journal().has_unwritten()) {
      const double began = steady_seconds();
      directory_->write_journal();
      write_seconds_ = steady_seconds() - began;
    }
  } catch (const Error&) {
    journal_is_whole_ = false;
    unwritten = std::current_exception();
  }
  for (Orders& orders : unsent_) {
    // No rank may act on what the journal lacks.
    if (!journal_is_whole_) orders.to_workers.clear();
    job_.carry_out(orders);
  }
  unsent_.clear();
  if (unwritten) std::rethrow_exception(unwritten);
}

// The slower the disk, the more messages share one write of the journal.
void Leader::take_messages() {
  commit();
  const double next_use =
      mailboxes_.has_orders() ? 0.002 : mailboxes_.due_at() - job_.transport.now();
  auto event = job_.transport.receive(closing_ ? INFINITY : next_use);
  for (const double began = steady_seconds(); event; event = job_.transport.receive(0)) {
    take(std::move(*event));
    if (steady_seconds() - began > std::min(write_seconds_, 0.1)) break;
  }
  commit();
}

void Leader::take(event::Message event) {
  auto* output = std::get_if<Output>(&event.message);
  if (output && !has_lost_lock()) job_.views.show(event.rank, std::move(*output));
  if (auto* answer = std::get_if<Suggested>(&event.message); answer && search_)
    answer->outlook = search_->outlook();
  job_.relay.note(event.rank, event.message, job_.now());
  handle(std::move(event));
}

void Leader::poll_jobs() {
  const double now = job_.transport.now();
  if (now >= mailboxes_.due_at()) {
    mailboxes_.poll(
        now, [this](const Event& event) { handle(event); },
        [this](const std::string& job) { return coordinator_.read_interval(job); });
  }
  // One sync serves all the orders that have gathered.
  constexpr double sync_seconds = 0.02;
  if (!mailboxes_.has_orders() || now - delivered_at_ < sync_seconds ||
      !directory_->journal().syncer().idle())
    return;
  delivered_at_ = now;
  commit();
  directory_->poll();  // After a sync that failed, no later orders may go out.
  directory_->journal().start_sync(mailboxes_.take_delivery());
}

void Leader::tick() {
  const double now = ticked_at_ = job_.transport.now();
  commit();  // No table may tell of what the journal lacks.
  directory_->poll();
  job_.views.refresh();
  job_.tell_of_disk();
  BackgroundQueue& writer = job_.views.logs().writer();
  if (now - published_at_ >= 2 && writer.idle()) {
    published_at_ = now;
    writer.post([path = directory_->path(), times = coordinator_.heartbeats()] {
      with_retries([&] { write_heartbeats(path, times); });
    });
  }
  requests_->poll(now, has_had_followers());
  if ((!takes_over_ || now - began_ > job_silence_seconds) &&
      !std::exchange(has_removed_earlier_terms_, true))
    mailboxes_.remove_earlier_terms();
  handle(event::Tick{job_.disk->take_longest()});
}

void Leader::wait_a_moment() {
  take_messages();
  if (directory_ && !directory_->lost()) directory_->renew_lock();
}

void Leader::release_lock() {
  requests_.reset();
  directory_.reset();
}

void Leader::write_results() {
  if (!journal_is_whole_) return;
  const auto meanwhile = [this] { wait_a_moment(); };
  const bool is_last = study_.history().jobs().closed().has_value();
  if (is_last)
    job_.views.logs().writer().post([path = directory_->path()] { write_heartbeats(path, {}); });
  JournalWriter& journal = directory_->journal();
  journal.start_sync(mailboxes_.take_delivery());
  // The tables are written even if this fails, since they may be all that can be.
  std::exception_ptr unsynced;
  try {
    job_.await(journal.syncer(), "the journal", meanwhile);
    if (directory_->restore_deleted_journal())
      job_.views.console().warn("warning: the journal was deleted during the run, and is restored");
  } catch (const Error&) {
    unsynced = std::current_exception();
  }
  job_.views.finish();
  if (is_last && !unsynced && has_had_followers()) {
    mailboxes_.remove_earlier_terms();
    directory_->remove_strays(study_.history());
  }
  for (BackgroundQueue* writer : job_.views.table_writers())
    job_.await(*writer, "the tables", meanwhile);
  if (unsynced) std::rethrow_exception(unsynced);
  job_.await(mailboxes_.writers(), "to the other jobs", meanwhile);
  job_.await(journal.cleaner(), "to the sweep's directory", meanwhile);
}

}  // namespace hpsweep
