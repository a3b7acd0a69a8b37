// Does what plugins must not, and what the libraries that they use do all the same.
#include <sys/socket.h>

#include <cstdint>
#include <system_error>

#include "../both_kinds.hpp"
#include "forks.hpp"
#include "signals.hpp"

namespace rogue {
namespace {

// With a time-out, it is one of the calls that fail if the thread is so much as stopped.
void wait_on_a_socket() {
  std::array<int, 2> ends{};
  ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
  const timeval patience{1000, 0};
  ::setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
  const std::jthread server([&] {
    mischief::wait_at_gate("server");
    ::send(ends[1], "x", 1, 0);
  });
  if (char letter = 0; ::recv(ends[0], &letter, 1, 0) != 1) {
    throw std::system_error(errno, std::generic_category(), "recv");
  }
}

class Rogue {
 public:
  static stoker::OptionList options() {
    using stoker::Option;
    return {
        Option::text("requests", "What it does about TERM, INT and USR1.")
            .defaults_to("none")
            .resumable(),
        Option::text("faults", "What its SIGSEGV handler does.").defaults_to("none"),
        Option::text("fork", "What a child does that it forks at step or sample 3."),
        Option::text("tricks", "The words that does() is asked about.").list().defaults_to("[]"),
        Option::integer("leak_fds", "For each step or sample, which then takes 10 ms.")
            .defaults_to("0"),
        Option::size("leak_memory", "Likewise.").defaults_to("0")};
  }

  explicit Rogue(const stoker::Context& context)
      : options_(context.options),
        host_(context.host),
        tricks_(options_.get<std::vector<std::string>>("tricks")) {
    take_requests(options_.get<std::string>("requests"));
    take_faults(options_.get<std::string>("faults"));
    if (does("lock")) {
      hog_a_lock();
    }
    if (does("blas")) {
      blas_ = keep_blas_busy();
    }
    if (does("at_fork")) {
      block_at_fork();
    }
    if (does("vfork")) {
      reset_signals_in_vfork_child();
    }
  }

  void act(std::uint64_t at) {
    if (at % 8 == 0) {
      const std::scoped_lock lock(contended);
    }
    if (at == 3 && options_.has("fork")) {
      fork_and(options_.get<std::string>("fork"), host_);
    }
    if ((at == 3 || at == 4) && (does("touch") || does("touch_in_libc"))) {
      touch_guard_page(does("touch_in_libc"));
    }
    if (does("barrier")) {
      touch_guard_page(false);
    }
    if (at == 3 && does("socket")) {
      wait_on_a_socket();
    }
    if (at == 3 && does("crash_in_thread")) {
      std::thread(mischief::write_to_nowhere).join();
    }
    leak();
  }

 private:
  bool does(const char* trick) const { return std::ranges::count(tricks_, trick) > 0; }

  // Until the test has seen enough.
  void leak() {
    const auto fds = options_.get<int>("leak_fds");
    const auto bytes = options_.get<std::size_t>("leak_memory");
    if ((fds > 0 || bytes > 0) && ::access("leak.open", F_OK) != 0) {
      for (int count = 0; count < fds; ++count) {
        ::open("/dev/null", O_RDONLY | O_CLOEXEC);
      }
      leaked_.emplace_back(bytes, 'x');
      ::usleep(10'000);
    }
  }

  stoker::Options options_;
  stoker::Host host_;
  std::vector<std::string> tricks_;
  std::vector<std::string> leaked_;
  std::jthread blas_;
};

}  // namespace
}  // namespace rogue

extern "C" const stoker_plugin* stoker_plugin_entry(stoker_kind kind) {
  return mischief::plugin_of_kind<rogue::Rogue>(kind, NAME);
}
