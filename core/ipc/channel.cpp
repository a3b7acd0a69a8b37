#include "ipc/channel.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

namespace stoker::ipc {
namespace {

using FrameLength = std::uint32_t;

constexpr std::size_t most_queued_bytes = 32768;

}  // namespace

void Channel::queue_frame(const std::function<void(Packer&)>& write) {
  std::unique_lock lock(sending_);
  const std::size_t start = outgoing_.append(sizeof(FrameLength), '\0').size();
  Packer packer(outgoing_);
  write(packer);
  const auto length = static_cast<FrameLength>(outgoing_.size() - start);
  std::memcpy(&outgoing_[start - sizeof(length)], &length, sizeof(length));
  if (outgoing_.size() >= most_queued_bytes) {
    lock.unlock();
    flush();
  }
}

void Channel::flush() {
  const std::scoped_lock lock(sending_);
  std::string_view left = outgoing_;
  while (!left.empty()) {
    const ssize_t sent = TEMP_FAILURE_RETRY(
        ::send(socket_.get(), left.data(), left.size(), MSG_NOSIGNAL | sending_flags_));
    if (sent < 0 && errno == EAGAIN) {
      break;
    }
    left.remove_prefix(sent < 0 ? left.size() : static_cast<std::size_t>(sent));
  }
  outgoing_.erase(0, outgoing_.size() - left.size());
}

std::size_t Channel::unsent_bytes() {
  const std::scoped_lock lock(sending_);
  return outgoing_.size();
}

void Channel::wait_a_moment() const {
  pollfd wanted{socket_.get(), POLLIN, 0};
  ::poll(&wanted, 1, has_buffered() ? 1 : 50);
}

Channel::Frame Channel::take_buffered() {
  const std::string_view buffered = std::string_view(incoming_).substr(consumed_);
  FrameLength length = 0;
  if (buffered.size() < sizeof(length)) {
    return std::nullopt;
  }
  std::memcpy(&length, buffered.data(), sizeof(length));
  if (buffered.size() - sizeof(length) < length) {
    return std::nullopt;
  }
  consumed_ += sizeof(length) + length;
  return buffered.substr(sizeof(length), length);
}

Channel::Frame Channel::receive(int flags) {
  while (true) {
    if (const Frame frame = take_buffered()) {
      return frame;
    }
    incoming_.erase(0, std::exchange(consumed_, 0));
    std::array<char, 16384> piece{};
    const ssize_t count =
        TEMP_FAILURE_RETRY(::recv(socket_.get(), piece.data(), piece.size(), flags));
    if (count <= 0) {
      closed_ = count == 0 || errno != EAGAIN;
      return std::nullopt;
    }
    incoming_.append(piece.data(), static_cast<std::size_t>(count));
  }
}

void throw_garbled() {
  throw failed(
      "a process of the run sent a garbled message; a plugin may be writing to a descriptor that "
      "it doesn't own");
}

Value log_record(std::string_view level, const std::string& text) {
  return Value::table({{"type", "log"}, {"level", level}, {"text", text}});
}

}  // namespace stoker::ipc
