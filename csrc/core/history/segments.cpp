#include "core/history/segments.h"

#include <utility>

namespace hybridlog::core::history {
namespace {

constexpr std::size_t kReadAhead = std::size_t{16} << 10;
// Far more than a gap and a torn segment. It ends the search of a huge file that is no history.
constexpr std::uint64_t kLongestSearch = 8 * kSegmentLimit;
constexpr std::size_t kMostStretches = 64;
constexpr std::uint64_t kHighestLikelyVersion = 255;

constexpr const char* kDamaged =
    "skipped a part that is damaged, or was overwritten during the reading";

}  // namespace

Segments::Segments(ReadAt read_at, Notes& notes) : read_at_(std::move(read_at)), notes_(notes) {
  FileHeader header{{}, 0};
  const std::size_t size =
      bytes_ahead(sizeof(header)).copy(reinterpret_cast<char*>(&header), sizeof(header));
  if (size < sizeof(header) &&
      std::memcmp(&header, kFileMagic.data(), std::min(size, kFileMagic.size())) == 0) {
    notes_.insert(size == 0 ? "it is empty" : "it is cut short, within its header");
    return;
  }
  if (header.is_sound()) {
    follow(header);
  } else {
    search_whole_file();
    const bool is_ours = header.magic == kFileMagic;
    if (is_ours && header.version > kVersion && header.version <= kHighestLikelyVersion) {
      notes_.insert("it is a history of version " + std::to_string(header.version) +
                    ", from a later release. Upgrade hybridlog to read all of it");
    } else if (is_ours || !stretches_.empty()) {
      notes_.insert("its header is damaged, so it was searched for records");
    } else {
      notes_.insert("it is no history of hybridlog's");
    }
  }
  std::sort(stretches_.begin(), stretches_.end(),
            [](const Stretch& one, const Stretch& other) { return one.position > other.position; });
  if (!stretches_.empty()) offset_ = stretches_.back().offset;
}

void Segments::follow(const FileHeader& header) {
  const auto add = [&](std::uint64_t from, std::uint64_t to, bool has_old_end) {
    if (from < to) stretches_.push_back({header.offset_of(from), from, to - from, has_old_end});
  };
  const std::uint64_t begin = header.ring_begin();
  const std::uint64_t wrap = begin + header.ring_size - ((begin - header.first) % header.ring_size);
  add(header.first - header.kept_size, header.first, true);
  add(begin, std::min(wrap, header.end), begin != header.first);
  add(wrap, header.end, false);
  if (header.kept_size == 0 && begin == header.first) expected_ = begin;
}

// Each segment states its position, so the stretches can be told without the header.
void Segments::search_whole_file() {
  is_searched_ = true;
  while (const std::optional<SegmentHeader> header = find(nullptr)) {
    Stretch* last = stretches_.empty() ? nullptr : &stretches_.back();
    if (last != nullptr && header->position - last->position == offset_ - last->offset) {
      last->size = offset_ + header->size - last->offset;
    } else if (stretches_.size() < kMostStretches) {
      stretches_.push_back({offset_, header->position, header->size, false});
    }
    offset_ += header->size;
  }
}

std::optional<Segment> Segments::next() {
  while (!stretches_.empty()) {
    const Stretch stretch = stretches_.back();
    if (const std::optional<SegmentHeader> header = find(&stretch)) {
      const std::uint64_t begin = header->position - header->gap;
      note_losses_before(begin);
      const std::string_view bytes = bytes_ahead(header->size).substr(0, header->size);
      Segment segment{header->writer, expected_ != begin,
                      std::string(bytes.substr(sizeof(SegmentHeader)))};
      expected_ = header->position + header->size;
      offset_ += header->size;
      if (offset_ - window_offset_ > kReadAhead) {  // a thousand files may be open
        window_.erase(0, offset_ - window_offset_).shrink_to_fit();
        window_offset_ = offset_;
      }
      return segment;
    }
    stretches_.pop_back();
    const bool is_last = stretches_.empty();
    if (is_last || stretches_.back().has_old_end) {
      note_losses_before(stretch.position + stretch.size);
      expected_.reset();
    }
    if (!is_last) offset_ = stretches_.back().offset;
  }
  return std::nullopt;
}

// A file ends early also where its last bytes are a gap, which only the next segment can tell.
void Segments::note_losses_before(std::uint64_t position) {
  const std::optional<std::uint64_t> cut_at = std::exchange(cut_at_, std::nullopt);
  if (is_searched_) return;
  if (cut_at && *cut_at < position) {
    notes_.insert("it is cut short");
  } else if (expected_ && *expected_ != position) {
    notes_.insert(kDamaged);
  }
}

// Moves on to the next whole segment that is at its place in `stretch`; with null, at any place.
std::optional<SegmentHeader> Segments::find(const Stretch* stretch) {
  const std::uint64_t end = stretch != nullptr ? stretch->offset + stretch->size : UINT64_MAX;
  const auto position_of = [&](std::uint64_t at) {
    return stretch->position + (at - stretch->offset);
  };
  // Whether the file has that many more bytes.
  const auto has = [&](std::size_t size) {
    const std::size_t there = bytes_ahead(size).size();
    if (there < size && stretch != nullptr && !cut_at_) cut_at_ = position_of(offset_ + there);
    return there >= size;
  };
  const std::uint64_t give_up_at = std::min(end, offset_ + kLongestSearch);
  SegmentHeader header;
  while (offset_ + sizeof(header) <= give_up_at) {
    if (!has(sizeof(header))) return std::nullopt;
    const std::string_view bytes = bytes_ahead(sizeof(header));
    if (const std::size_t at = bytes.find({kSegmentMagic.data(), kSegmentMagic.size()}); at != 0) {
      offset_ += std::min(at, bytes.size() - kSegmentMagic.size());
      continue;
    }
    std::memcpy(&header, bytes.data(), sizeof(header));
    const bool is_in_place = stretch == nullptr || header.position == position_of(offset_);
    const bool fits = header.size >= sizeof(header) &&
                      header.size <= std::min<std::uint64_t>(kSegmentLimit, end - offset_);
    if (is_in_place && fits && has(header.size)) {
      if (is_whole(header)) return header;
      if (stretch != nullptr) notes_.insert(kDamaged);
      // Its size may be what is damaged. But to distrust every size could take quadratic time.
      checked_in_vain_ += header.size;
      if (checked_in_vain_ > kLongestSearch) offset_ += header.size - 1;
    }
    ++offset_;
  }
  if (stretch != nullptr && give_up_at != end) notes_.insert(kDamaged);
  return std::nullopt;
}

bool Segments::is_whole(const SegmentHeader& header) {
  const std::string_view bytes = bytes_ahead(header.size).substr(0, header.size);
  return checksum_of(bytes.substr(kChecksummedFrom)) == header.checksum;
}

// All that is at hand from offset_ on, which is `size` bytes or more unless the file ends.
std::string_view Segments::bytes_ahead(std::size_t size) {
  const bool is_within = offset_ >= window_offset_ && offset_ - window_offset_ <= window_.size();
  const std::string_view held =
      is_within ? std::string_view(window_).substr(offset_ - window_offset_) : std::string_view();
  if (held.size() >= size || (is_within && window_ends_file_)) return held;
  const std::size_t wanted = std::max(size - held.size(), kReadAhead);
  const std::string more = read_at_(offset_ + held.size(), wanted);
  std::string window;
  window.reserve(held.size() + more.size());
  window.append(held).append(more).swap(window_);
  window_offset_ = offset_;
  window_ends_file_ = more.size() < wanted;
  return window_;
}

}  // namespace hybridlog::core::history
