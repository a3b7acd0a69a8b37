#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stoker::supervisor {

// Follows what a program prints as a terminal would, so that a log gets a progress bar's line once,
// and not each of its redraws. Colours are dropped.
class Screen {
 public:
  void add(std::string_view output, double now);

  // Returns the lines that won't change any more. Now and then it adds a bar that is still drawn.
  std::string take(double now);

  // Returns the lines that take() holds back.
  std::string rest() const;

 private:
  void put(char letter, double now);
  void obey(std::string_view sequence, double now);

  std::vector<std::string> lines_{""};
  std::size_t row_ = 0;
  bool replaces_line_ = false;  // the cursor is at the start of the row
  bool is_redrawn_ = false;     // since the last line was taken
  std::string escape_;          // a control sequence that is not complete yet
  // This many rows above the cursor may be drawn again.
  std::size_t reach_ = 0;
  double reach_time_ = 0;
  double take_time_ = 0;
  bool has_changed_ = false;
};

}  // namespace stoker::supervisor
