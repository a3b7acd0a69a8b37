#pragma once

#include <sys/socket.h>

#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "foundation/os/fd.hpp"
#include "ipc/messages.hpp"

namespace stoker::ipc {

// Carries messages between a supervisor and a child, or two supervisors. Each call names the type
// that both ends have agreed on. Any thread may send, and one at a time may receive.
class Channel {
 public:
  explicit Channel(os::Fd socket) : socket_(std::move(socket)) {}

  const os::Fd& fd() const { return socket_; }

  // What is sent to a dead peer is dropped: its death is dealt with elsewhere.
  template <class Message>
  void queue(const std::type_identity_t<Message>& message) {
    queue_frame([&](Packer& packer) { packer.put(message); });
  }
  void flush();
  template <class Message>
  void send(const std::type_identity_t<Message>& message) {
    queue<Message>(message);
    flush();
  }

  // From now on, what the socket has no room for is left for a later flush().
  void never_block() { sending_flags_ = MSG_DONTWAIT; }
  std::size_t unsent_bytes();

  // Returns nothing if no whole message has come.
  template <class Message>
  std::optional<Message> poll() {
    return unpacked<Message>(receive(MSG_DONTWAIT));
  }
  // Returns nothing once the peer has closed its end.
  template <class Message>
  std::optional<Message> wait() {
    return unpacked<Message>(receive(0));
  }
  // Returns when poll() may have something, or after a moment.
  void wait_a_moment() const;

  // Bytes that have been read from the socket, and so won't wake a poll on it.
  bool has_buffered() const { return consumed_ < incoming_.size(); }
  bool closed() const { return closed_; }

 private:
  // A frame is valid until the next one is taken.
  using Frame = std::optional<std::string_view>;

  template <class Message>
  static std::optional<Message> unpacked(Frame frame) {
    std::optional<Message> message = frame ? unpack<Message>(*frame) : std::nullopt;
    if (frame && !message) {
      throw_garbled();
    }
    return message;
  }
  void queue_frame(const std::function<void(Packer&)>& write);
  Frame receive(int flags);
  Frame take_buffered();

  os::Fd socket_;
  std::mutex sending_;
  std::string outgoing_;
  std::string incoming_;
  std::size_t consumed_ = 0;
  bool closed_ = false;
  int sending_flags_ = 0;
};

// `level` is "info" or "warning".
Value log_record(std::string_view level, const std::string& text);

}  // namespace stoker::ipc
