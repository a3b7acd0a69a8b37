#include "supervisor/output/recorder.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <map>
#include <mutex>

#include "ipc/kept_code.hpp"

namespace stoker::supervisor {
namespace {

// The queue's weights are bytes of memory.
constexpr std::size_t job_weight = 256;
constexpr std::size_t full_weight = 4U << 20U;

// A command that goes unanswered is no reason to end a run.
template <class Body>
auto ignoring_failure(Body body) -> decltype(body()) {
  try {
    return body();
  } catch (const Failure&) {
    return decltype(body())();
  }
}

}  // namespace

struct Recorder::Files {
  journal::RunFolder folder;
  journal::RunLock lock;
  journal::Writer writer;
  journal::Mailbox mailbox{folder};
  std::map<std::string, os::File> logs{};
  std::uint64_t stored_code_bytes = ipc::KeptCode::of_this_process().size();

  std::atomic<std::uint64_t> synced_bytes = 0;
  std::atomic<bool> is_syncing = false;

  std::mutex mutex{};  // guards `requests` and `is_looking`
  std::vector<journal::Request> requests{};
  bool is_looking = false;

  // The kept code grows during a run, as its processes add the files that they import first.
  void store_new_code() {
    const ipc::KeptCode& code = ipc::KeptCode::of_this_process();
    if (const std::uint64_t bytes = code.size(); std::exchange(stored_code_bytes, bytes) != bytes) {
      code.store(folder.code());
    }
  }
};

Recorder::Recorder(journal::RunFolder folder, journal::RunLock lock, journal::Writer writer,
                   RestartCheck restart_check)
    : last_seq_(writer.tail().seq),
      files_(new Files{std::move(folder), std::move(lock), std::move(writer)}),
      restart_check_(std::move(restart_check)) {
  const os::Path logs = files_->folder.logs();
  for (const os::Path name : os::names_in(logs)) {
    std::error_code error;
    const std::uint64_t bytes = std::filesystem::file_size(logs / name, error);
    if (!error && name.extension() == ".log") {
      log_bytes_[name.stem()] = bytes;
    }
  }
}

int Recorder::lock_fd() const { return files_->lock.fd().get(); }

const journal::RunFolder& Recorder::folder() const { return files_->folder; }

void Recorder::record(std::uint64_t attempt, const Value& body) {
  gathered_ += journal::record_line(++last_seq_, attempt, body);
  const std::string& type = body["type"].text();
  if (type == "metrics" && (body.has("set") || body.has("by_script"))) {
    recall_metrics(body["values"]);
  } else if (type == "versions") {
    python_versions_ = body["python"];
    amend_summary([versions = python_versions_](Value& summary) {
      summary.slot("versions").set("python", versions);
    });
  } else if (type == "hyperparameters") {
    hyperparameters_ = body["values"];
    amend_summary(
        [values = hyperparameters_](Value& summary) { summary.set("hyperparameters", values); });
  } else if (type == "checkpoint" && !std::exchange(has_checkpoint_, true)) {
    amend_summary([](Value& summary) {
      if (summary.has("script")) {
        summary.slot("script").set("restart", true);
      }
    });
  }
}

void Recorder::recall_metrics(const Value& metrics) {
  for (const auto& [name, value] : metrics.entries()) {
    metrics_.set(name, value);
  }
}

void Recorder::commit() {
  if (const std::size_t bytes = gathered_.size(); bytes > 0) {
    queue_.post(
        [files = files_, lines = std::exchange(gathered_, {})] { files->writer.append(lines); },
        bytes + job_weight);
  }
}

void Recorder::after_sync(std::function<void()> job) {
  commit();
  queue_.post([files = files_, job = std::move(job)] {
    files->store_new_code();
    files->writer.sync();
    if (!files->writer.incomplete()) {
      job();
    }
  });
}

std::uint64_t Recorder::keep_synced(double now) {
  constexpr double interval_seconds = 1;
  if (now >= next_sync_time_ && last_synced_seq_ != last_seq_ &&
      !files_->is_syncing.exchange(true)) {
    next_sync_time_ = now + interval_seconds;
    last_synced_seq_ = last_seq_;
    commit();
    queue_.post([files = files_] {
      files->writer.sync();
      files->synced_bytes = files->writer.whole_bytes();
      files->is_syncing = false;
    });
  }
  return files_->synced_bytes;
}

void Recorder::store_restart_check() {
  Value found;
  restart_check_.describe_in(found);
  amend_summary([found = std::move(found)](Value& summary) {
    for (const auto& [key, value] : found.entries()) {
      summary.set(key, value);
    }
  });
}

void Recorder::amend_summary(std::function<void(Value&)> change) {
  queue_.post([files = files_, change = std::move(change)] {
    if (Value summary = files->folder.read_summary(); !summary.is_null()) {
      change(summary);
      files->folder.write_summary(summary);
    }
  });
}

void Recorder::store_new_code() {
  queue_.post([files = files_] { files->store_new_code(); });
}

std::uint64_t Recorder::append_output(const std::string& process, std::string output) {
  const std::size_t weight = output.size() + job_weight;
  std::uint64_t& bytes = log_bytes_[process];
  const std::uint64_t offset = std::exchange(bytes, bytes + output.size());
  queue_.post(
      [files = files_, process, offset, output = std::move(output)] {
        const os::File& log =
            files->logs.try_emplace(process, files->folder.log_of(process), O_WRONLY | O_CREAT)
                .first->second;
        // The journal's offsets stay true even if someone empties the log meanwhile.
        ::lseek(log.fd().get(), static_cast<off_t>(offset), SEEK_SET);
        log.write(output);
      },
      weight);
  return offset;
}

void Recorder::write_incident(std::string name, std::string text) {
  const std::size_t weight = text.size() + job_weight;
  queue_.post(
      [files = files_, name = std::move(name), text = std::move(text)] {
        os::make_folders(files->folder.incidents());
        os::File(files->folder.incidents() / name, O_WRONLY | O_CREAT | O_TRUNC).write(text);
      },
      weight);
}

std::vector<journal::Request> Recorder::take_requests(double now) {
  constexpr double interval_seconds = 0.25;
  const std::scoped_lock lock(files_->mutex);
  if (now >= next_look_time_ && !std::exchange(files_->is_looking, true)) {
    next_look_time_ = now + interval_seconds;
    queue_.post([files = files_] {
      const std::vector<journal::Request> found =
          ignoring_failure([&] { return files->mailbox.collect(); });
      const std::scoped_lock lock(files->mutex);
      files->requests.insert(files->requests.end(), found.begin(), found.end());
      files->is_looking = false;
    });
  }
  return std::exchange(files_->requests, {});
}

void Recorder::answer(journal::Request request, Value reply) {
  queue_.post([files = files_, request = std::move(request), reply = std::move(reply)] {
    ignoring_failure([&] { files->mailbox.answer(request, reply); });
  });
}

std::optional<std::uint64_t> Recorder::job_under_way() const {
  return queue_.backlog() > 0 ? std::optional(queue_.finished_jobs()) : std::nullopt;
}

void Recorder::publish(Value status) {
  queue_.post([files = files_, status = std::move(status)] { files->lock.publish(status); },
              job_weight);
}

bool Recorder::is_full() const { return queue_.backlog() + gathered_.size() >= full_weight; }

bool Recorder::finish(std::function<void()> tidy, Value summary, double timeout_seconds) {
  // `tidy` comes first, since on a full disk it frees the room for the rest.
  queue_.post(std::move(tidy));
  commit();
  queue_.post([files = files_] { files->writer.sync(); });
  queue_.post(
      [files = files_, summary = std::move(summary)] { files->folder.write_summary(summary); });
  store_new_code();
  queue_.post([files = files_] { files->mailbox.clear(); });
  return queue_.wait_for_backlog(0, hurries_ ? 0.8 : timeout_seconds);
}

}  // namespace stoker::supervisor
