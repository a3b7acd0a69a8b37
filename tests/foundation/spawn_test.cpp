#include "foundation/os/spawn.hpp"

#include <fcntl.h>
#include <sys/wait.h>

#include "foundation/os/files.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"

using namespace stoker;

TEST_CASE("descriptors reach their places even when they swap") {
  const support::Scratch folder;
  const os::File low(folder.path() / "low", O_WRONLY | O_CREAT);
  const os::File high(folder.path() / "high", O_WRONLY | O_CREAT);
  const int low_fd = low.fd().get();
  const int high_fd = high.fd().get();
  os::Launch launch{.program = "bash",
                    .arguments = {"bash", "-c",
                                  "echo $WORD >&" + std::to_string(low_fd) + "; echo second >&" +
                                      std::to_string(high_fd)},
                    .environment = {{"WORD", "first"}},
                    .fds = std::vector<int>(static_cast<std::size_t>(high_fd) + 1, -1)};
  launch.fds[static_cast<std::size_t>(low_fd)] = high_fd;
  launch.fds[static_cast<std::size_t>(high_fd)] = low_fd;
  ::waitpid(os::spawn(launch), nullptr, 0);
  CHECK(os::read_file(high.path()) == "first\n");
  CHECK(os::read_file(low.path()) == "second\n");
}

TEST_CASE("a helper's output counts only if it succeeds in time") {
  CHECK(os::output_of({"echo", "hello"}, 60) == "hello\n");
  CHECK_FALSE(os::output_of({"sh", "-c", "echo hello; exit 1"}, 60));
  CHECK_FALSE(os::output_of({"no-such-program"}, 60));
  CHECK_FALSE(os::output_of({"sleep", "1000"}, 0.01));
}
