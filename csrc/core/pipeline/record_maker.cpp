#include "core/pipeline/record_maker.h"

#include <pthread.h>

#include "core/base/text.h"
#include "core/format/encode.h"

namespace hybridlog::core {

void append_withheld(Buffer& out, std::string_view format) {
  append_utf8(out, format);
  out.append(" [values withheld: the program's filters could not run]");
}

const Record& RecordMaker::make(const Entry& entry, const Call& call, bool withholds) {
  describe(entry, call);
  if (!withholds || call.values.empty() || entry.facts.serial == 0) {
    add_message(entry, call);
    return record_;
  }
  withheld_.clear();
  append_withheld(withheld_, record_.format.value_or("{}"));
  record_.message = withheld_.view();
  record_.format.reset();
  record_.fields = {};
  record_.context = numbers_of_context();
  return record_;
}

std::string_view RecordMaker::numbers_of_context() {
  numbers_.clear();
  ValueReader reader(mirror_.context);
  std::string_view from = reader.rest();
  for (Value field; reader.next_field(field); from = reader.rest()) {
    if (field.tag != Tag::String && field.tag != Tag::Json)
      numbers_.append(from.substr(0, from.size() - reader.rest().size()));
  }
  return numbers_.view();
}

Entry RecordMaker::notice(std::string_view text) {
  const auto wires = runtime_record(&registry_.own_logger, 30, 0, "hybridlog", "", text);
  notice_.clear();
  if (notice_.reserve(size_of(wires))) {
    put_all(notice_.end(), wires);
    notice_.resize(size_of(wires));
  }
  const Entry::Facts facts{kRuntimeSite, 0, wall_now(), pthread_self(), mirror_.context_version};
  return {facts, "hybridlog", {}, notice_.view()};
}

}  // namespace hybridlog::core
