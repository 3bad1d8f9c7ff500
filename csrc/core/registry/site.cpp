#include "core/registry/site.h"

#include <algorithm>
#include <cctype>
#include <new>
#include <utility>

#include "core/base/text.h"
#include "core/format/values.h"
#include "core/registry/permanent.h"

namespace hybridlog::core {
namespace {

constexpr auto kNone = std::string_view::npos;

std::string_view filename_of(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool starts_with(std::string_view text, std::string_view prefix) {
  return text.substr(0, prefix.size()) == prefix;
}

bool is_name_character(char c) {
  const auto byte = static_cast<unsigned char>(c);
  return std::isalnum(byte) != 0 || c == '_' || c == '~' || byte >= 0x80;
}

// Just past the bracket that closes the one at `at`.
std::size_t skip_brackets(std::string_view text, std::size_t at) {
  const char open = text[at];
  const char close = open == '<' ? '>' : ')';
  for (int depth = 0; at < text.size(); ++at) {
    if (text[at] == open) ++depth;
    if (text[at] == close && --depth == 0) return at + 1;
  }
  return at;
}

// How GCC and Clang begin the name of a closure.
bool is_closure(std::string_view text) {
  return starts_with(text, "<lambda") || starts_with(text, "(lambda") ||
         starts_with(text, "(anonymous class)");
}

}  // namespace

std::string_view enclosing_function(std::string_view signature) {
  if (signature.find('(') == kNone) return signature;
  std::string_view function = "operator()";
  std::string_view name;
  // The last name that has parameters, outside all brackets and before the first closure.
  for (std::size_t at = 0; at < signature.size() && signature[at] != '[';) {
    const std::string_view rest = signature.substr(at);
    if (is_closure(rest)) break;
    if (is_name_character(rest[0])) {
      const auto* end = std::find_if_not(rest.begin(), rest.end(), is_name_character);
      name = rest.substr(0, static_cast<std::size_t>(end - rest.begin()));
      if (name == "operator") name = rest.substr(0, rest.find('(', name.size() + 1));
      at += name.size();
    } else if (rest[0] == '<' || rest[0] == '(') {
      if (rest[0] == '(' && !name.empty()) function = name;
      at = skip_brackets(signature, at);
    } else {
      name = {};
      ++at;
    }
  }
  return function;
}

std::uint32_t Sites::set_aside(std::uint32_t count) {
  if (count_ + count > chunks_.size() * kChunk) return kRuntimeSite;
  for (std::size_t at = count_ / kChunk; at <= (count_ + count - 1) / kChunk; ++at) {
    if (chunks_[at] == nullptr) chunks_[at] = allocate_permanently<SiteInfo>(kChunk);
    if (chunks_[at] == nullptr) return kRuntimeSite;
  }
  return std::exchange(count_, count_ + count);
}

void Sites::fill(std::uint32_t id, const SiteInfo& site) {
  auto* kept = new (&chunks_[id / kChunk][id % kChunk]) SiteInfo(site);
  kept->filename = filename_of(site.file);
}

std::uint32_t Sites::add(const abi::SiteFacts& facts, const Node& logger) {
  if (count_ == chunks_.size() * kChunk) return kRuntimeSite;  // before anything is copied
  Buffer escaped_file;
  Buffer escaped_function;
  std::string_view file = as_utf8(facts.file, escaped_file);
  std::string_view function = as_utf8(enclosing_function(facts.function), escaped_function);
  std::string_view format(facts.format, facts.format_size);
  if (!copy_permanently(file) || !copy_permanently(function) || !copy_permanently(format))
    return kRuntimeSite;
  const std::uint32_t id = set_aside(1);
  if (id != kRuntimeSite)
    fill(id, {facts.kind, facts.level, facts.line, &logger, file, {}, function, format});
  return id;
}

Call Sites::resolve_from_payload(std::uint32_t id, std::string_view payload) const {
  ValueReader reader(payload);
  const auto next = [&] {
    Value value;
    reader.next(value);
    return value;
  };
  const auto next_logger = [&] { return static_cast<const Node*>(next().as<const abi::Gate*>()); };
  SiteInfo site;
  const MllogSettings* mllog = nullptr;
  if (id == kRuntimeSite) {
    site.logger = next_logger();
    site.level = static_cast<int>(next().as<std::int64_t>());
    site.line = static_cast<int>(next().as<std::int64_t>());
    site.file = next().bytes;
    site.filename = filename_of(site.file);
    site.function = next().bytes;
    site.format = "{}";
  } else {
    site = (*this)[id];
    if (site.kind == abi::SiteKind::MessageTo) {
      site.logger = next_logger();
    } else {
      mllog = static_cast<const MllogSettings*>(next().as<const abi::MllogTarget*>());
      site.logger = static_cast<const Node*>(mllog->logger);
    }
  }
  return {site, reader.rest(), mllog};
}

}  // namespace hybridlog::core
