// HYBRIDLOG_STREAM.
#ifndef HYBRIDLOG_DETAIL_STREAMED_RECORD_H_
#define HYBRIDLOG_DETAIL_STREAMED_RECORD_H_

#include <hybridlog/detail/call_site.h>
#include <hybridlog/detail/record_stream.h>

namespace hybridlog::detail {
namespace {

// Logs what was streamed into it, at the end of the statement.
class StreamedRecord {
 public:
  explicit StreamedRecord(const Site& site) : site_(ref_of(site)) {}
  ~StreamedRecord() {
    const std::string& text = buffer_.text();
    // A handler ends the line itself, so a last std::endl would leave a blank one.
    const bool ends_line = !text.empty() && text.back() == '\n';
    write_record(site_, Text(text.data(), text.size() - (ends_line ? 1 : 0)));
  }

  RecordStream& stream() noexcept { return stream_; }

 private:
  SiteRef site_;
  TextBuffer buffer_;
  RecordStream stream_{&buffer_};
};

// Binds less tightly than <<, and makes the whole expression void.
struct Discard {
  void operator&(const std::ostream& /*stream*/) const noexcept {}
};

}  // namespace
}  // namespace hybridlog::detail

// A loop that runs at most once: unlike an `if`, it cannot take the caller's `else`. The constant
// condition removes what is streamed even from an unoptimised build.
#define HYBRIDLOG_DETAIL_STREAM(level)                                                           \
  for (::hybridlog::detail::Site* hybridlog_site =                                               \
           [] {                                                                                  \
             struct HybridlogCall;                                                               \
             return &HYBRIDLOG_DETAIL_SITE;                                                      \
           }();                                                                                  \
       HYBRIDLOG_DETAIL_COMPILED(level) && hybridlog_site != nullptr &&                          \
       HYBRIDLOG_DETAIL_IS_ON(*hybridlog_site, Message, level, ::hybridlog::detail::kLoneValue); \
       hybridlog_site = nullptr)                                                                 \
  !HYBRIDLOG_DETAIL_COMPILED(level)                                                              \
      ? void()                                                                                   \
      : ::hybridlog::detail::Discard() &                                                         \
            ::hybridlog::detail::StreamedRecord(*hybridlog_site).stream()

#endif  // HYBRIDLOG_DETAIL_STREAMED_RECORD_H_
