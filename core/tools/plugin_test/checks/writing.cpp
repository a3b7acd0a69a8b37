#include "tools/plugin_test/checks/writing.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "foundation/base/checksum.hpp"
#include "host/plugin/errors.hpp"
#include "tools/plugin_test/checks/finding.hpp"

namespace stoker::plugin_test {
namespace {

// The fills differ in every bit, and neither makes a float that a dataset is likely to hold.
constexpr char first_fill = '\xA5';
constexpr char second_fill = '\x5A';

std::string checksum_of(std::span<const Piece> pieces) {
  std::string parts;
  for (const Piece& piece : pieces) {
    parts += checksum(bytes_of(std::span(piece.shape))) + checksum(piece.bytes);
  }
  return checksum(parts);
}

class Examination {
 public:
  Examination(const Writer& writer, const Setting& setting)
      : writer_(&writer), setting_(&setting) {}

  std::optional<Pieces> write(const Case& which, char fill) {
    plugin::Services& services = *setting_->services;
    CheckedBuffers buffers(writer_->fields.size(), fill);
    if (!services.look_at(writer_->table, which.index)) {
      return std::nullopt;
    }
    bool exists = false;
    try {
      exists = writer_->write(which, buffers);
    } catch (const Failure& failure) {
      if (!setting_->skips_bad_samples) {
        throw Failure(failure.kind(), fmt::format("at {}: {}", which.text(), failure.what()));
      }
    }
    services.look_at(writer_->table, ipc::no_sample);
    if (const auto overrun = buffers.overrun()) {
      fail("inside", fmt::format("it wrote up to {} the field {}, in {}", overrun->text,
                                 writer_->fields[overrun->field], which.text()));
    }
    return exists ? std::optional(buffers.pieces()) : std::nullopt;
  }

  void write_again(const Case& which, const Pieces& first) {
    const std::optional<Pieces> again = write(which, first_fill);
    if (!again || *again != first) {
      const auto field = again ? std::ranges::mismatch(first, *again).in1 - first.begin() : 0;
      fail("order", fmt::format("the field {} of {} came out differently the second time",
                                writer_->fields[static_cast<std::size_t>(field)], which.text()));
    }
  }

  void write_over_other_bytes(const Case& which, const Pieces& first) {
    const Pieces second = write(which, second_fill).value_or(first);
    for (std::size_t field = 0; field < first.size(); ++field) {
      const std::string& a = first[field].bytes;
      const std::string& b = second[field].bytes;
      // Four fill bytes in a row are no chance. Fewer count only if the samples are repeatable.
      const std::size_t run = problems_.contains("order") ? 4 : 1;
      for (std::size_t at = 0, length = 0; at < a.size() && a.size() == b.size(); ++at) {
        length = a[at] == first_fill && b[at] == second_fill ? length + 1 : 0;
        if (length == run) {
          return fail("written",
                      fmt::format("byte {} of {} in the field {} was left as it was, in {}",
                                  at + 1 - run, a.size(), writer_->fields[field], which.text()));
        }
      }
      if (a != b && !problems_.contains("order")) {
        return fail("written", fmt::format("the field {} of {} depends on what its memory held "
                                           "before",
                                           writer_->fields[field], which.text()));
      }
    }
  }

  void report(const std::string& check) const {
    const auto problem = problems_.find(check);
    send_record(*setting_->services->child,
                problem == problems_.end()
                    ? finding(writer_->table, check, Verdict::ok)
                    : finding(writer_->table, check, Verdict::failed, problem->second));
  }

 private:
  void fail(const std::string& check, const std::string& text) { problems_.emplace(check, text); }

  const Writer* writer_;
  const Setting* setting_;
  std::map<std::string, std::string> problems_;  // the first problem of each check
};

}  // namespace

std::string Case::text() const {
  return fmt::format("sample {}{}", index, pass == 0 ? "" : fmt::format(" in pass {}", pass + 1));
}

void report_checksum(const Setting& setting, const std::string& table, const std::string& what,
                     const std::string& given, const std::string& made) {
  send_record(*setting.services->child, Value::table({{"type", "checksum"},
                                                      {"table", table},
                                                      {"what", what},
                                                      {"given", given},
                                                      {"made", made}}));
}

std::vector<Case> examine(const Writer& writer, std::vector<Case> cases, const Setting& setting) {
  // With this many rounds, a cache of these samples is full within the first quarter of all calls.
  constexpr int further_rounds = 7;
  Examination examination(writer, setting);
  std::vector<Case> written;
  std::vector<Case> results;
  for (Case& which : cases) {
    if (std::optional<Pieces> made = examination.write(which, first_fill)) {
      for (std::size_t field = 0; field < made->size(); ++field) {
        report_checksum(setting, writer.table,
                        which.text() + ", in the field " + writer.fields.at(field),
                        checksum_of(which.input), checksum_of(std::span(*made).subspan(field, 1)));
      }
      results.push_back({which.index, which.pass, which.random_key, std::move(*made)});
      written.push_back(std::move(which));
    }
  }
  if (setting.is_second || cases.empty()) {
    return results;
  }
  if (written.empty()) {
    throw failed(fmt::format("it has given none of the {} samples that were tried", cases.size()));
  }
  for (int round = 0; round < further_rounds; ++round) {
    for (std::size_t turn = 0; turn < written.size(); ++turn) {
      const std::size_t at = round % 2 == 0 ? written.size() - 1 - turn : turn;
      if (round + 1 < further_rounds || writer.may_leave_gaps) {
        examination.write_again(written[at], results[at].input);
      } else {
        examination.write_over_other_bytes(written[at], results[at].input);
      }
    }
  }
  for (const char* check : {"runs", "inside", "order"}) {
    examination.report(check);
  }
  if (!writer.may_leave_gaps) {
    examination.report("written");
  }
  return results;
}

}  // namespace stoker::plugin_test
