#pragma once

#include <optional>
#include <string>

#include "ipc/board.hpp"

namespace stoker::collective {

// Waiting for other ranks. Such a wait has no deadline of its own: the supervisor finds whose fault
// it is, and ends us all.
class Contact {
 public:
  Contact(const ipc::Board& board, ipc::ThreadStatus& thread_status)
      : board_(&board), thread_status_(&thread_status) {}

  // `is_over` may take a moment itself.
  template <class Condition>
  void wait_until(Condition is_over) {
    const Wait wait(*this);
    while (!is_over()) {
      throw_if_abandoned();
    }
  }

  void throw_if_abandoned();

  // A peer's end breaks the connection before the supervisor knows of it, and reporting that would
  // put the blame on us. So this waits, and throws only if nothing comes of it.
  [[noreturn]] void lose(const std::string& why);

  double waited_seconds() const { return waited_seconds_; }

 private:
  class Wait {
   public:
    explicit Wait(Contact& contact);
    Wait(const Wait&) = delete;
    Wait& operator=(const Wait&) = delete;
    ~Wait();

   private:
    Contact* contact_;
    ipc::Phase before_;
    double start_;
  };

  const ipc::Board* board_;
  ipc::ThreadStatus* thread_status_;
  std::optional<double> abandoned_time_;
  double waited_seconds_ = 0;
};

}  // namespace stoker::collective
