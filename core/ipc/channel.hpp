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

  // Messages to a dead peer are dropped, since its death is handled elsewhere.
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

  // After this call, bytes that don't fit in the socket wait for a later flush().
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
  // Returns when poll() may have a message, or after at most 50 ms.
  void wait_a_moment() const;

  // Returns whether unread bytes have already left the socket. They won't wake a poll(2) on it.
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

// `level` is "info", "warning" or "error".
Value log_record(std::string_view level, const std::string& text);

}  // namespace stoker::ipc
