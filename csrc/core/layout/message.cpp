#include "core/layout/message.h"

#include "core/base/text.h"
#include "core/format/format.h"
#include "core/layout/mllog.h"

namespace hybridlog::core {

std::string_view MessageRenderer::render(const Call& call, Nanoseconds time) {
  if (call.mllog == nullptr) return render(call.site.format, call.values);
  text_.clear();
  was_simple_ = false;
  format_mllog(text_, call, time, scratch_);
  return finish();
}

std::string_view MessageRenderer::render(std::string_view format, std::string_view values) {
  text_.clear();
  const std::uint64_t hash = reinterpret_cast<std::uintptr_t>(format.data()) * 0x9E3779B97F4A7C15U;
  SimpleFormat& simple = formats_[hash >> (64 - kSlotBits)];
  if (!simple.is_of(format)) simple.parse(format);
  was_simple_ = simple.fill(text_, values);
  if (was_simple_) return text_.view();
  format_message(text_, format, values);
  return finish();
}

std::string_view MessageRenderer::finish() {
  finish_message(text_, scratch_);
  return text_.failed() ? "[no memory to format this message]" : text_.view();
}

void MessageRenderer::release() {
  text_.release();
  scratch_.release();
}

}  // namespace hybridlog::core
