#include "storage/journal/mailbox.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "foundation/base/checksum.hpp"
#include "foundation/base/json.hpp"
#include "foundation/os/clock.hpp"
#include "foundation/os/network.hpp"

namespace stoker::journal {
namespace {

constexpr std::string_view request_prefix = ".request-";
constexpr std::string_view reply_prefix = ".reply-";

os::Path message_path(const RunFolder& folder, std::string_view prefix, const std::string& id) {
  return folder.path() / fmt::format("{}{}", prefix, id);
}

// The checksum tells a reader when the file is complete. O_EXCL never follows a planted symlink.
void write_message(const os::Path& path, const Value& message) {
  const os::File file(path, O_WRONLY | O_CREAT | O_EXCL);
  ::fchmod(file.fd().get(), S_IRUSR | S_IWUSR | S_IRGRP | S_IROTH);
  file.write(to_sealed_json(message));
}

std::optional<Value> read_message(const os::Path& path) {
  return parse_sealed_json(os::try_read_file(path).value_or(""));
}

bool holds_message(const RunFolder& folder, std::string_view prefix) {
  return std::ranges::any_of(os::names_in(folder.path()),
                             [&](const std::string& name) { return name.starts_with(prefix); });
}

void remove_messages(const RunFolder& folder) {
  for (const std::string& name : os::names_in(folder.path())) {
    if (name.starts_with(request_prefix) || name.starts_with(reply_prefix)) {
      ::unlink((folder.path() / name).c_str());
    }
  }
}

uid_t owner_of(const os::Path& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) {
    throw os::system_failure("read " + path.string(), errno);
  }
  return status.st_uid;
}

void refuse_unless_owner(const RunFolder& folder, const Value& status) {
  const uid_t caller = ::geteuid();
  if (caller != 0 && caller != status["uid"].count_or(caller) &&
      caller != owner_of(folder.config())) {
    throw bad_input(fmt::format("{} belongs to the user {}, and only its owner can control a run",
                                folder.path().string(), status["uid"].count()));
  }
}

}  // namespace

Mailbox::Mailbox(RunFolder folder)
    : folder_(std::move(folder)), owner_(owner_of(folder_.config())) {
  remove_messages(folder_);
}

std::vector<Request> Mailbox::collect() const {
  std::vector<Request> requests;
  for (const std::string& name : os::names_in(folder_.path())) {
    const os::Path path = folder_.path() / name;
    struct stat status {};
    if (!name.starts_with(request_prefix) || ::lstat(path.c_str(), &status) != 0) {
      continue;
    }
    const bool from_owner = S_ISREG(status.st_mode) && status.st_nlink == 1 &&
                            (status.st_uid == owner_ || status.st_uid == 0);
    const std::optional<Value> message = from_owner ? read_message(path) : Value();
    if (message && ::unlink(path.c_str()) == 0) {
      requests.push_back(
          {name.substr(request_prefix.size()), (*message)["command"].text_or(""), from_owner});
    }
  }
  return requests;
}

void Mailbox::answer(const Request& request, const Value& reply) const {
  const os::Path path = message_path(folder_, reply_prefix, request.id);
  ::unlink(path.c_str());
  write_message(path, reply);
}

void Mailbox::clear() const {
  for (int moments = 0; moments < 25 && holds_message(folder_, reply_prefix); ++moments) {
    os::sleep_seconds(0.01);
  }
  remove_messages(folder_);
}

std::optional<Value> ask_run(const RunFolder& folder, const std::string& command) {
  // The timeout leaves time for taking stacks, and for NFS to show a new file.
  constexpr double timeout_seconds = 90;
  constexpr double repeat_seconds = 30;
  const Published published = read_published(folder);
  if (!published.held) {
    return std::nullopt;
  }
  refuse_unless_owner(folder, published.status);
  const std::string id =
      checksum(fmt::format("{} {} {}", os::host_name(), ::getpid(), os::unix_seconds()));
  const os::Path request = message_path(folder, request_prefix, id);
  const os::Path reply = message_path(folder, reply_prefix, id);
  std::optional<Value> answer;
  bool alive = true;
  const double start = os::steady_seconds();
  for (double next_send = start;
       !answer && alive && os::steady_seconds() < start + timeout_seconds;) {
    // The request is repeated, since a run that is just starting drops the requests that it finds.
    if (os::steady_seconds() >= next_send && !os::exists(request)) {
      write_message(request, Value::table({{"command", command}}));
      next_send += repeat_seconds;
    }
    os::sleep_seconds(0.02);
    alive = read_published(folder).held;
    answer = read_message(reply);
  }
  ::unlink(request.c_str());
  ::unlink(reply.c_str());
  if (!answer && alive) {
    throw failed(fmt::format(
        "the run in {} does not answer; it may be suspended. Its keeper is pid {} on {}",
        folder.path().string(), published.status["pid"].count_or(0),
        published.status["host"].text_or("?")));
  }
  return answer;
}

}  // namespace stoker::journal
