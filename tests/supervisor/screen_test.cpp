#include "supervisor/script/screen.hpp"

#include "support/catch.hpp"

using stoker::supervisor::Screen;

namespace {

// Returns what is logged if the output comes byte by byte, a millisecond apart.
std::string logged_of(std::string_view output) {
  Screen screen;
  std::string logged;
  double now = 0;
  for (const char& letter : output) {
    screen.add({&letter, 1}, now += 0.001);
    logged += screen.take(now);
  }
  return logged + screen.rest();
}

}  // namespace

TEST_CASE("a screen logs plain text as it is, and each redrawn line once") {
  CHECK(logged_of("one\n\ntwo\tthree\nunfinished") == "one\n\ntwo\tthree\nunfinished");
  CHECK(logged_of("one\r\ntwo\r\n") == "one\ntwo\n");
  CHECK(logged_of("\r 10%\r 50%\r100%\ndone\n") == "100%\ndone\n");
  CHECK(logged_of("\r 10%\r 50%") == " 50%\n");
  CHECK(logged_of("1/3\b\b\b2/3\b\b\b3/3\n") == "3/3\n");
  CHECK(logged_of("\x1b[31mred\x1b[0m\n") == "red\n");
  CHECK(logged_of("old\r\x1b[Knew\n") == "new\n");
}

TEST_CASE("a screen holds back the lines that a display of several lines redraws") {
  std::string output = "a0\nb0";
  for (int draw = 1; draw <= 100; ++draw) {
    const std::string number = std::to_string(draw);
    output.append("\r\x1b[2K\x1b[1A\x1b[2Ka").append(number).append("\nb").append(number);
  }
  CHECK(logged_of(output + "\n") == "a0\na100\nb100\n");
}

TEST_CASE("a screen logs a prompt after a second, and a bar twice a minute") {
  Screen prompt;
  prompt.add("Loading...", 0);
  CHECK(prompt.take(0.5).empty());
  CHECK(prompt.take(1.5) == "Loading...");

  Screen bar;
  std::string logged;
  for (int second = 0; second < 70; ++second) {
    bar.add("\r" + std::to_string(second), second);
    logged += bar.take(second);
  }
  CHECK(logged == "31\n63\n");
}
