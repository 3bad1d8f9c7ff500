// Keeps a process's evidence under 5 MB a day. Each kind has a share of its own, so that a flood of
// one leaves room for the others. Under the consumer's lock.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/base/clock.h"

namespace hybridlog::core {

enum class EvidenceKind : std::uint8_t {
  Progress,
  Stall,     // and the collectives that go with it
  Incident,  // an error or a signal that the program may well survive
  Ending,    // an error that it is about to exit for
};

class Quota {
 public:
  // False, with nothing taken, if the kind has not saved up that many bytes.
  bool take(EvidenceKind kind, std::size_t bytes) {
    if (share_of(kind).saved < static_cast<double>(bytes)) return false;
    borrow(kind, bytes);
    return true;
  }
  void borrow(EvidenceKind kind, std::size_t bytes) {
    share_of(kind).saved -= static_cast<double>(bytes);
  }
  // When take() will next succeed, if nothing is taken meanwhile.
  Nanoseconds when_saved(EvidenceKind kind, std::size_t bytes) {
    const Share& share = share_of(kind);
    const double days = (static_cast<double>(bytes) - share.saved) / share.a_day;
    return share.counted_at + static_cast<Nanoseconds>(days * kDay);
  }

 private:
  static constexpr double kDay = 86400.0 * kSecond;

  struct Share {
    double a_day;
    double most_saved;
    double saved = most_saved;
    Nanoseconds counted_at = monotonic_now();
  };

  Share& share_of(EvidenceKind kind) {
    Share& share = shares_[static_cast<std::size_t>(kind)];
    const Nanoseconds now = monotonic_now();
    const double earned = share.a_day * static_cast<double>(now - share.counted_at) / kDay;
    share.saved = std::min(share.most_saved, share.saved + earned);
    share.counted_at = now;
    return share;
  }

  std::array<Share, 4> shares_{{{1.5e6, 12e3}, {1.25e6, 500e3}, {750e3, 350e3}, {100e3, 350e3}}};
};

}  // namespace hybridlog::core
