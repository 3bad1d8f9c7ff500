// A record of either language, as the layouts see it. It owns nothing.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "core/format/values.h"

namespace hybridlog::core {

struct Record {
  // Native records with equal origins differ only in time, message and fields.
  struct Origin {
    std::uint32_t site = 0;  // 0 for a record that is like no other
    std::uint32_t logger = 0;
    const void* thread = nullptr;
    std::uint64_t epoch = 0;  // changes with any setting, and with each new thread

    std::uint64_t hash() const {
      const std::uint64_t mixed = reinterpret_cast<std::uintptr_t>(thread) + logger;
      return ((mixed * 0x9E3779B97F4A7C15U) >> 32) + site;
    }

    bool operator==(const Origin& other) const {
      return site == other.site && logger == other.logger && thread == other.thread &&
             epoch == other.epoch;
    }
  };
  Origin origin;
  // If not 0, a Python record that was read for that layout, and may lack what another one shows.
  std::uint64_t layout_version = 0;

  // LogRecord's created, msecs and relativeCreated.
  double created = 0;
  double msecs = 0;
  double relative = 0;
  std::int64_t nanoseconds = 0;  // of a native record. A history needs none of those three then

  std::int64_t level = 0;
  std::string_view level_name;
  std::string_view logger;
  std::string_view message;
  // Set if the message is this format filled with the arguments among `fields`. A history keeps
  // those two, and may be given no message.
  std::optional<std::string_view> format;

  std::string_view file;
  std::string_view filename;
  std::string_view module;
  std::string_view function;
  std::int64_t line = 0;

  std::uint64_t thread = 0;
  std::string_view thread_name;
  std::int64_t pid = 0;
  std::string_view process_name;

  // Encoded values. A field hides one of the same key in the context, which holds the rank.
  std::string_view fields;
  bool has_only_arguments = false;  // among `fields`, if that is known
  std::string_view context;
  // Where the true rank is, whatever the fields say. Empty if that is `context`.
  std::string_view place;

  std::string_view exception;
  std::string_view stack;
  std::string_view event;  // a JSON object

  // `started` is when `logging` was imported, in seconds.
  void set_time(std::int64_t time, double started) {
    nanoseconds = time;
    constexpr std::int64_t kBillion = 1'000'000'000;
    const std::int64_t seconds = nanoseconds / kBillion;
    const std::int64_t part = nanoseconds % kBillion;
    created = static_cast<double>(seconds) + (static_cast<double>(part) * 1e-9);
    const std::int64_t millisecond = part / 1'000'000;
    msecs = static_cast<double>(millisecond);
    // `created` is rounded, which at the very edge of a millisecond can move it into the next.
    if (const std::int64_t within = part % 1'000'000; within < 2000 || within > 998'000) {
      const double fraction = created - static_cast<double>(static_cast<std::int64_t>(created));
      msecs = static_cast<int>(fraction * 1000);
    }
    relative = (created - started) * 1000;
  }

  std::string_view true_place() const { return place.empty() ? context : place; }

  bool has_fields() const {
    Value field;
    return !has_only_arguments && ValueReader(fields).next_field(field);
  }

  // As os.path.splitext() has it: dots at the start begin no extension.
  static std::string_view module_of(std::string_view filename) {
    const std::size_t dot = filename.rfind('.');
    return dot > filename.find_first_not_of('.') ? filename.substr(0, dot) : filename;
  }
};

}  // namespace hybridlog::core
