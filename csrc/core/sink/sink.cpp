#include "core/sink/sink.h"

#include <tuple>
#include <utility>

namespace hybridlog::core {

Sink::Sink(SinkId id, Budget& budget, RecordCounters& counters)
    : id_(id), backlog_(std::make_unique<Backlog>(budget, counters)) {}

void Sink::configure(const SinkSettings& settings) {
  settings_ = settings;
  const LayoutSettings& layout = settings.layout;
  json_ = layout.json ? std::make_unique<JsonLayout>() : nullptr;
  layout_ = layout.pieces.empty() ? nullptr : std::make_unique<Layout>(layout);
}

void Sink::use_history(std::string path, std::uint64_t capacity) {
  encoder_ = std::make_unique<history::Encoder>(capacity);
  target_.use_history(std::move(path), capacity);
}

void Sink::reset_after_fork(Budget& budget, RecordCounters& counters) {
  std::ignore = backlog_.release();  // it may be half-way through a change
  backlog_ = std::make_unique<Backlog>(budget, counters);
  if (layout_ != nullptr) layout_->forget_time();
  if (json_ != nullptr) json_ = std::make_unique<JsonLayout>();
  if (encoder_.release() != nullptr) {
    encoder_ = std::make_unique<history::Encoder>(target_.reset_history_after_fork());
  }
  target_.set_header({});
  awaited_entry = losses_seen_ = 0;
  next_unwritten = nullptr;
  listed = loss_reported = false;
}

bool Sink::lay_out(Buffer& out, const Record& record, Scratch& scratch) {
  if (layout_ == nullptr || !layout_->append(out, record, scratch)) return false;
  out.append('\n');
  return true;
}

bool Sink::lay_out_line(const Record& record, Scratch& scratch, Layout* fallback) {
  Buffer& text = backlog_->text();
  const std::size_t start = text.size();
  text.append(settings_.line_prefix);
  if (json_ != nullptr) {
    json_->append(text, record, scratch);
  } else if ((layout_ == nullptr || !layout_->append(text, record, scratch)) &&
             (fallback == nullptr || !fallback->append(text, record, scratch))) {
    text.resize(start);
    return false;
  }
  text.append('\n');
  return true;
}

}  // namespace hybridlog::core
