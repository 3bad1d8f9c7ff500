#include "core/sampling/sample_file.h"

#include <cstdio>
#include <utility>

#include "core/base/text.h"
#include "core/format/numbers.h"
#include "core/sampling/hash.h"

namespace hybridlog::core {
namespace {

// With one more write, a file stays under 5 MB.
constexpr off_t kFullSize = 4'500'000;
constexpr std::size_t kMostDefinitionBytes = 480'000;
constexpr std::uint32_t kFirstCodePoint = 256;

void take_list(Buffer& out, std::string_view name, Buffer& numbers) {
  if (numbers.empty()) return;
  for (const std::string_view part : {{",\""}, name, {"\":["}, numbers.view(), {"]"}})
    out.append(part);
  numbers.clear();
}

}  // namespace

SampleFile::SampleFile(const std::string& path, std::string id)
    : path_(path), older_path_(path + ".1"), id_(std::move(id)) {
  begin_file();
}

void SampleFile::begin_line(Buffer& out) const {
  out.append(R"({"id":")");
  out.append(id_);
  out.append('"');
}

void SampleFile::begin_file() {
  close();
  entries_.fill({});
  last_key_ = kUnknown;
  written_ = 0;
  definitions_.clear();
  definitions_.append('\n');  // a process that was killed may have left half a line
  begin_line(definitions_);
  definitions_.append(",\"version\":1}\n");
}

SampleFile::Key SampleFile::key_of(std::string_view json) {
  const std::uint64_t hash = hash_of(json);
  std::size_t at = hash % entries_.size();
  while (entries_[at].key != kUnknown && entries_[at].hash != hash) at = (at + 1) % entries_.size();
  if (entries_[at].key != kUnknown || last_key_ == kMostKeys ||
      definitions_.size() + json.size() > kMostDefinitionBytes) {
    return entries_[at].key;
  }
  entries_[at] = {hash, ++last_key_};
  begin_line(definitions_);
  definitions_.append(R"(,"key":)");
  append_decimal(definitions_, last_key_);
  definitions_.append(json);
  definitions_.append("}\n");
  return last_key_;
}

void SampleFile::add(std::int64_t instant, Key key) {
  if (count_ == 0 || instant - first_ - count_ > kLongestGap) {
    first_ = instant;
    count_ = 0;
    samples_.clear();
  }
  for (; first_ + count_ <= instant; ++count_)
    append_code_point(samples_, kFirstCodePoint + (first_ + count_ == instant ? key : kUnknown));
}

void SampleFile::add_step(std::string_view name, std::int64_t step, std::int64_t millisecond) {
  if (name != steps_name_) steps_.clear();
  steps_name_ = name;
  if (steps_.empty()) {
    last_step_ = last_millisecond_ = 0;
  } else {
    steps_.append(',');
  }
  std::int64_t change = 0;
  __builtin_sub_overflow(step, std::exchange(last_step_, step), &change);
  append_decimal(steps_, change);
  steps_.append(',');
  append_decimal(steps_, millisecond - std::exchange(last_millisecond_, millisecond));
}

void SampleFile::add_group(std::uint32_t group, std::uint32_t count) {
  for (const std::uint32_t number : {group, count}) {
    if (!groups_.empty()) groups_.append(',');
    append_decimal(groups_, number);
  }
}

void SampleFile::write(bool may_create) {
  if (count_ == 0) return;
  Buffer& out = definitions_;
  const std::size_t defined = out.size();
  begin_line(out);
  out.append(R"(,"at":)");
  append_decimal(out, first_);
  out.append(R"(,"samples":")");
  out.append(samples_.view());
  out.append('"');
  take_list(out, steps_name_, steps_);
  take_list(out, "groups", groups_);
  out.append("}\n");
  count_ = 0;
  samples_.clear();

  const int flags = O_WRONLY | O_APPEND | (may_create ? O_CREAT : 0);
  const int file = file_.get_or_open(path_.c_str(), flags);
  if (::write(file, out.data(), out.size()) != static_cast<ssize_t>(out.size())) {
    // The samples are given up, but later ones need the definitions, and a line of their own.
    out.resize(defined);
    if (out.view().substr(0, 1) != "\n") out.insert(0, "\n");
    return;
  }
  written_ += static_cast<off_t>(out.size());
  out.clear();
  has_written_ = true;
  struct stat named{};
  // A file that was emptied or replaced lacks the definitions.
  if (stat(path_.c_str(), &named) == 0 && is_same_file(named, file_.file()) &&
      named.st_size >= written_) {
    if (named.st_size < kFullSize && last_key_ < kMostKeys) return;
    std::rename(path_.c_str(), older_path_.c_str());
  }
  begin_file();
}

}  // namespace hybridlog::core
