#include "core/format/simple_format.h"

#include "core/base/text.h"
#include "core/format/digits.h"
#include "core/format/values.h"

namespace hybridlog::core {
namespace {

template <class T>
bool take(std::string_view& values, T& scalar) {
  if (values.size() < 1 + sizeof(T)) return false;
  std::memcpy(&scalar, values.data() + 1, sizeof(T));
  values.remove_prefix(1 + sizeof(T));
  return true;
}

// These two take the first of `values`. They return the end of its text, or null.
char* put_plain(char* to, std::string_view& values) {
  const auto tag = static_cast<Tag>(values[0]);
  if (std::uint64_t bits = 0; (tag == Tag::Int || tag == Tag::UInt) && take(values, bits)) {
    const bool is_negative = tag == Tag::Int && bits >> 63 != 0;
    if (is_negative) *to++ = '-';
    return put_decimal(to, is_negative ? 0 - bits : bits);
  }
  std::uint32_t size = 0;
  if (tag != Tag::String || !take(values, size) || size > values.size()) return nullptr;
  const std::string_view text(values.data(), size);
  values.remove_prefix(size);
  if (!is_utf8(text)) return nullptr;
  std::memcpy(to, text.data(), size);
  return to + size;
}

char* put_fixed(char* to, std::string_view& values, int precision) {
  const auto tag = static_cast<Tag>(values[0]);
  double number = 0;
  if (float single = 0; tag == Tag::Float && take(values, single)) {
    number = single;
  } else if (tag != Tag::Double || !take(values, number)) {
    return nullptr;
  }
  return put_small_fixed(to, number, precision);
}

}  // namespace

void SimpleFormat::parse(std::string_view format) {
  source_ = format.data();
  source_size_ = format.size();
  piece_count_ = 0;
  if (format.size() > kTextLimit || !is_utf8(format)) return;
  format.copy(text_.data(), format.size());
  std::size_t start = 0;
  for (std::uint8_t count = 0; count < kPieceLimit; ++count) {
    std::size_t brace = start;
    while (brace < format.size() && format[brace] != '{' && format[brace] != '}') ++brace;
    Piece& piece = pieces_[count];
    piece = {static_cast<std::uint8_t>(start), static_cast<std::uint8_t>(brace - start), 0};
    const std::string_view rest = format.substr(brace);
    if (rest.empty()) {
      piece_count_ = count + 1;
      return;
    }
    if (rest.substr(0, 2) == "{}") {
      start = brace + 2;
    } else if (rest.size() >= 6 && rest.substr(0, 3) == "{:." && rest[3] >= '1' && rest[3] <= '9' &&
               rest.substr(4, 2) == "f}") {
      piece.precision = static_cast<std::uint8_t>(rest[3] - '0');
      start = brace + 6;
    } else {
      return;
    }
  }
}

bool SimpleFormat::fill(Buffer& out, std::string_view values) const {
  // A string's text is shorter than its encoding.
  const std::size_t most = sizeof(text_) + (kPieceLimit * kDigitsRoom) + values.size();
  if (piece_count_ == 0 || most > abi::kMessageLimit || !out.reserve(most)) return false;
  char* to = out.end();
  const Piece* const last = &pieces_[piece_count_ - 1];
  for (const Piece* piece = pieces_.data();; ++piece) {
    to = copy_in_blocks(to, {&text_[piece->start], piece->size});
    if (piece == last) break;
    if (values.empty()) return false;
    to = piece->precision == 0 ? put_plain(to, values) : put_fixed(to, values, piece->precision);
    if (to == nullptr) return false;
  }
  if (!values.empty()) return false;
  out.set_end(to);
  return true;
}

}  // namespace hybridlog::core
