// The field numbers come from TensorBoard's event.proto and summary.proto, and from the hparams
// plugin's plugin_data.proto.
#include <cstdint>
#include <filesystem>
#include <stoker/plugin.hpp>

#include "common/text.hpp"
#include "event_file.hpp"

namespace tensorboard {
namespace {

// Indents the text as a code block, or TensorBoard would render it as Markdown.
std::string verbatim(std::string_view text) {
  std::string block = "    ";
  for (const char letter : text) {
    block += letter;
    block += letter == '\n' ? "    " : "";
  }
  return block;
}

Message plugin_metadata(std::string_view plugin, const Message& content) {
  return Message().nested(1, Message().text(1, plugin).nested(2, content));
}

Message hyperparameter(const stoker_value& setting) {
  Message value;
  if (setting.type == STOKER_VALUE_BOOLEAN) {
    value.integer(4, setting.integer != 0 ? 1 : 0);
  } else if (setting.type == STOKER_VALUE_TEXT) {
    value.text(3, setting.text);
  } else {
    value.real(
        2, setting.type == STOKER_VALUE_REAL ? setting.real : static_cast<double>(setting.integer));
  }
  return Message().text(1, setting.key).nested(2, value);
}

class TensorBoard {
 public:
  static constexpr const char* help =
      "Writes scalars, images, text and hyperparameters to tensorboard/ in the run's folder.";

  // The file's length is stored with the journal position, so nothing is written twice.
  void open(stoker::TrackedRun run) {
    run_ = run;
    folder_ = run.folder() + "/tensorboard/";
    std::filesystem::create_directories(folder_);
    file_ = run.recall("file");
    std::error_code missing;
    const std::uintmax_t present = std::filesystem::file_size(folder_ + file_, missing);
    length_ = file_.empty() ? 0 : std::stoull(run.recall("length"));
    if (missing || present < length_) {
      file_.clear();
    }
  }

  void on_start(const stoker::Event& event) {
    Message session;
    for (const stoker_value* setting : event.settings) {
      session.nested(1, hyperparameter(*setting));
    }
    add_hparams(event, "session_start_info", Message().nested(3, session.real(5, event.time)));
    add_text(event, "config", event.text);
  }

  // A new file begins with a START, which makes TensorBoard forget that step and all later ones.
  void on_rewind(const stoker::Event& event) { begin_file(event, event.step + 1); }

  void on_metric(const stoker::Event& event) {
    add(event, Message().text(1, event.name).single(2, static_cast<float>(event.value)));
  }

  void on_text(const stoker::Event& event) { add_text(event, event.name, event.text); }

  void on_image(const stoker::Event& event) {
    constexpr int rgb = 3;
    const std::string png = trackers::contents_of(std::string(event.path));
    if (png.empty()) {
      throw stoker::Refused(fmt::format("cannot read {}", event.path));
    }
    add(event, Message()
                   .text(1, event.name)
                   .nested(4, Message()
                                  .integer(1, event.height)
                                  .integer(2, event.width)
                                  .integer(3, rgb)
                                  .text(4, png)));
  }

  void on_end(const stoker::Event& event) {
    constexpr int success = 1;
    constexpr int failure = 2;
    if (event.name != "stopped") {
      const Message ending =
          Message().integer(1, event.name == "completed" ? success : failure).real(2, event.time);
      add_hparams(event, "session_end_info", Message().nested(4, ending));
    }
  }

  void flush() {
    if (!unwritten_.empty()) {
      write_at(folder_ + file_, length_, unwritten_);
      length_ += std::exchange(unwritten_, {}).size();
      run_.remember("file", file_);
      run_.remember("length", std::to_string(length_));
    }
  }

 private:
  // TensorBoard reads files in the order of their names.
  void begin_file(const stoker::Event& event, std::uint64_t first_step) {
    constexpr int start = 1;
    file_ = fmt::format("events.out.tfevents.{:010.0f}.stoker.{:012}", run_.started(), event.seq);
    length_ = 0;
    unwritten_ = Message().real(1, event.time).text(3, "brain.Event:2").framed() +
                 Message()
                     .real(1, event.time)
                     .integer(2, first_step)
                     .nested(7, Message().integer(1, start))
                     .framed();
  }

  void add(const stoker::Event& event, const Message& value) { add_at(event, event.step, value); }

  void add_at(const stoker::Event& event, std::uint64_t step, const Message& value) {
    if (file_.empty()) {
      begin_file(event, event.step);
    }
    unwritten_ += Message()
                      .real(1, event.time)
                      .integer(2, step)
                      .nested(5, Message().nested(1, value))
                      .framed();
  }

  void add_text(const stoker::Event& event, std::string_view name, std::string_view text) {
    constexpr int string_type = 7;
    const Message tensor = Message().integer(1, string_type).nested(2, {}).text(8, verbatim(text));
    add(event, Message().text(1, name).nested(9, plugin_metadata("text", {})).nested(8, tensor));
  }

  // Hyperparameters are written at step 0, so that no rewind erases them.
  void add_hparams(const stoker::Event& event, const std::string& tag, const Message& content) {
    add_at(event, 0,
           Message().text(1, "_hparams_/" + tag).nested(9, plugin_metadata("hparams", content)));
  }

  stoker::TrackedRun run_;
  std::string folder_;
  std::string file_;
  std::uint64_t length_ = 0;
  std::string unwritten_;
};

}  // namespace
}  // namespace tensorboard

STOKER_TRACKER("tensorboard", tensorboard::TensorBoard)
