#include <array>
#include <chrono>
#include <cmath>
#include <cstdint>

#include "mischief.hpp"

namespace {

// Logs one of everything.
class Logger {
 public:
  static stoker::OptionList options() {
    using stoker::Option;
    return {
        Option::text("names", "Each gets the step times `scale`, at every step.")
            .list()
            .defaults_to("[]"),
        Option::real("scale", "").defaults_to("1").resumable(),
        Option::integer("count", "Of further scalars at each step, whose cost it prints.")
            .defaults_to("0"),
        Option::boolean("extremes", "NaN, infinity and 1e300, at steps 1 to 3.")
            .defaults_to("false"),
        Option::boolean("media", "A text, an image and a file, at step 2.").defaults_to("false"),
        Option::text("print_variable", "Printed at step 2, in two pieces.")};
  }

  explicit Logger(const stoker::Context& context)
      : options_(context.options),
        host_(context.host),
        names_(options_.get<std::vector<std::string>>("names")),
        scale_(options_.get<double>("scale")) {
    for (int number = 0; number < options_.get<int>("count"); ++number) {
      names_.push_back("layers/norm_" + std::to_string(number));
    }
  }

  void after_batch(stoker::Batch batch) {
    if (!batch.training()) {
      return;
    }
    const auto start = std::chrono::steady_clock::now();
    for (const std::string& name : names_) {
      host_.log_scalar(name.c_str(), scale_ * static_cast<double>(batch.step()));
    }
    spent_ += std::chrono::steady_clock::now() - start;
    calls_ += names_.size();
    if (batch.step() <= 3 && options_.get<bool>("extremes")) {
      host_.log_scalar("extreme",
                       std::array<double, 3>{NAN, -HUGE_VAL, 1e300}.at(batch.step() - 1));
    }
    if (batch.step() == 2) {
      log_the_rest();
    }
  }

  void on_shutdown() const {
    if (options_.get<int>("count") > 0) {
      std::printf("%.1f ns a scalar\n", spent_.count() / static_cast<double>(calls_));
    }
  }

 private:
  void log_the_rest() const {
    if (options_.get<bool>("media")) {
      host_.log_text("samples/words", "<b>*not* markup</b>\n12:30:00");
      const std::array<std::uint8_t, 18> pixels{255, 0, 0, 0, 255, 0, 0, 0, 255,
                                                1,   2, 3, 4, 5,   6, 7, 8, 9};
      host_.log_image("samples/../a picture", pixels, 2, 3);
      mischief::append_line("table.csv", "a,b");
      host_.log_file("table", "table.csv");
      ::unlink("table.csv");
    }
    if (options_.has("print_variable")) {
      const std::string text = std::getenv(options_.get<std::string>("print_variable").c_str());
      for (const std::string& piece : {text.substr(0, 4), text.substr(4) + "\n"}) {
        std::fputs(piece.c_str(), stderr);
        ::usleep(20'000);
      }
      host_.warn("it is " + text);
    }
  }

  stoker::Options options_;
  stoker::Host host_;
  std::vector<std::string> names_;
  double scale_;
  std::chrono::duration<double, std::nano> spent_{};
  std::size_t calls_ = 0;
};

}  // namespace

STOKER_HOOK("logger", Logger)
