#include "core/history/encoder.h"

#include <sys/utsname.h>

#include <cfloat>
#include <functional>
#include <new>

#include "core/format/encode.h"
#include "core/format/format.h"

namespace hybridlog::core::history {
namespace {

void encode_integer(Buffer& out, std::int64_t number) { encode_scalar(out, Tag::Int, number); }
void encode_text(Buffer& out, std::string_view text) { encode_bytes(out, Tag::String, text); }

std::int64_t time_of(const Record& record) {
  if (record.nanoseconds > 0) return record.nanoseconds;
  const double created = record.created > 0 ? std::min(record.created, 9e9) : 0;
  const auto seconds = static_cast<std::int64_t>(created);
  return (seconds * 1'000'000'000) +
         static_cast<std::int64_t>((created - static_cast<double>(seconds)) * 1e9);
}

// The part of `text` that fits, ended between two characters.
std::string_view start_of(std::string_view text, std::size_t size) {
  while (size != 0 && size < text.size() && (text[size] & 0xC0) == 0x80) --size;
  return text.substr(0, size);
}

}  // namespace

Encoder::Encoder(std::uint64_t capacity)
    : generation_size_(std::min<std::uint64_t>(capacity / 128, std::size_t{256} << 10)),
      record_limit_(std::min<std::uint64_t>(capacity / 8, kSegmentLimit / 2)),
      appended_(generation_size_) {
  utsname system{};
  uname(&system);
  host_ = system.nodename;
}

void Encoder::forget(Buffer& out) {
  out.append_object(EntryHeader{sizeof(EntryHeader), kForget});
  appended_ = 0;
  if (next_id_ > INT32_MAX) {
    next_id_ = kFirstId;
    definitions_ = {};
    origins_ = {};
  }
  oldest_id_ = next_id_;
}

// The id of what is in `values_`.
std::uint32_t Encoder::define(Buffer& out, std::uint32_t kind) {
  const std::uint64_t hash = std::hash<std::string_view>{}(values_.view());
  Definition& known = definitions_[hash % definitions_.size()];
  if (known.hash != hash || known.id < oldest_id_) {
    known = {hash, next_id_++};
    const auto size = static_cast<std::uint32_t>(sizeof(DefinitionHeader) + values_.size());
    out.append_object(DefinitionHeader{{size, kind}, known.id});
    out.append(values_.view());
  }
  values_.clear();
  return known.id;
}

Encoder::Ids Encoder::define(Buffer& out, const Record& record) {
  encode_integer(values_, record.level);
  for (const auto text : {record.level_name, record.logger, record.file})
    encode_text(values_, text);
  encode_integer(values_, record.line);
  encode_text(values_, record.function);
  if (record.format) encode_text(values_, *record.format);
  const std::uint32_t site = define(out, kSite);

  encode_text(values_, host_);
  encode_integer(values_, record.pid);
  encode_scalar(values_, Tag::UInt, record.thread);
  encode_text(values_, record.thread_name);
  encode_integer(values_, LDBL_MANT_DIG);
  values_.append(record.context);
  return {site, define(out, kSource)};
}

Encoder::Ids Encoder::ids_of(Buffer& out, const Record& record) {
  if (record.origin.site == 0) return define(out, record);
  KnownOrigin& known = origins_[record.origin.hash() % origins_.size()];
  if (!(known.origin == record.origin) || known.ids.site < oldest_id_) {
    known = {record.origin, define(out, record)};
  }
  return known.ids;
}

void Encoder::append_whole(Buffer& out, const Record& record) {
  const Ids ids = ids_of(out, record);
  const std::size_t size = sizeof(RecordHeader) + record.fields.size() +
                           (record.format ? 0
                                          : (3 * detail::kCountSize) + record.message.size() +
                                                record.exception.size() + record.stack.size());
  out.append_object(
      RecordHeader{{static_cast<std::uint32_t>(size), ids.site}, ids.source, time_of(record)});
  if (!record.format) {
    for (const auto text : {record.message, record.exception, record.stack}) encode_text(out, text);
  }
  out.append(record.fields);
}

// One huge record must not take the place of all others.
void Encoder::append_cut(Buffer& out, Record record) {
  const std::size_t share = record_limit_ / 5;
  cut_.clear();
  if (record.format) {
    format_message(cut_, *record.format, record.fields);
  } else {
    cut_.append(record.message);
  }
  cut_.resize(start_of(cut_.view(), share).size());
  cut_.append(" [cut to fit the history]");
  record.origin = {};
  record.format.reset();
  record.message = cut_.view();
  record.exception = start_of(record.exception, share);
  record.stack = start_of(record.stack, share);
  if (record.fields.size() > share) record.fields = {};
  if (record.context.size() > share) record.context = {};
  append_whole(out, record);
  cut_.release();
}

// The usual record, whose definitions are there already, is only copied.
void Encoder::append(Buffer& out, const Record& record) {
  const KnownOrigin& known = origins_[record.origin.hash() % origins_.size()];
  const std::size_t size = sizeof(RecordHeader) + record.fields.size();
  if (!record.format || record.origin.site == 0 || !(known.origin == record.origin) ||
      known.ids.site < oldest_id_ || appended_ >= generation_size_ ||
      record.fields.size() + record.context.size() > record_limit_ || !out.reserve(size)) {
    return append_any(out, record);
  }
  char* const to = out.end();
  out.set_end(to + size);
  appended_ += size;
  new (to) RecordHeader{
      {static_cast<std::uint32_t>(size), known.ids.site}, known.ids.source, time_of(record)};
  if (!record.fields.empty())
    std::memcpy(to + sizeof(RecordHeader), record.fields.data(), record.fields.size());
}

__attribute__((noinline)) void Encoder::append_any(Buffer& out, const Record& record) {
  if (appended_ >= generation_size_) forget(out);
  const std::size_t start = out.size();
  const std::size_t size = record.fields.size() + record.context.size() + record.exception.size() +
                           record.stack.size() + (record.format ? 0 : record.message.size());
  if (size <= record_limit_) {
    append_whole(out, record);
  } else {
    append_cut(out, record);
  }
  appended_ += out.size() - start;
}

}  // namespace hybridlog::core::history
