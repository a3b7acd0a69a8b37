#pragma once

#include <sys/socket.h>

#include <mutex>
#include <optional>
#include <string>

#include "base/value.hpp"
#include "os/fd.hpp"

namespace stoker::link {

// Messages between a supervisor and a child, or two supervisors: tables with a "type". Any thread
// may send, and one at a time may receive.
class Channel {
 public:
  explicit Channel(os::Fd socket) : socket_(std::move(socket)) {}

  const os::Fd& fd() const { return socket_; }

  // What is sent to a dead peer is dropped: its death is dealt with elsewhere.
  void queue(const Value& message);
  void flush();
  void send(const Value& message);

  // From now on, what the socket has no room for is left for a later flush().
  void never_block() { sending_flags_ = MSG_DONTWAIT; }
  std::size_t unsent_bytes();

  // Nothing if no whole message has come.
  std::optional<Value> poll();
  // Nothing once the peer has closed its end.
  std::optional<Value> wait();
  std::optional<Value> wait_a_moment();
  // Bytes that have been read from the socket, and so won't wake a poll on it.
  bool has_buffered() const { return consumed_ < incoming_.size(); }
  bool closed() const { return closed_; }

 private:
  std::optional<Value> receive(int flags);
  std::optional<Value> take_buffered();

  os::Fd socket_;
  std::mutex sending_;
  std::string outgoing_;
  std::string incoming_;
  std::size_t consumed_ = 0;
  bool closed_ = false;
  int sending_flags_ = 0;
};

Value failure_message(const Failure& failure);
Failure failure_in(const Value& message);

// `level` is "info" or "warning".
Value log_record(std::string_view level, const std::string& text);

}  // namespace stoker::link
