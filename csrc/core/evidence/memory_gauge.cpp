#include "core/evidence/memory_gauge.h"

#include "core/base/kernel_files.h"
#include "core/format/numbers.h"

namespace hybridlog::core {
namespace {

// What the kernel cannot take back by dropping its caches. Version 1 has the names with "total".
std::uint64_t bytes_in_use(std::string_view statistics) {
  const auto either = [&](std::string_view first, std::string_view second) {
    return number_after(first, statistics).value_or(number_after(second, statistics).value_or(0));
  };
  return either("total_rss", "anon") + either("total_shmem", "shmem");
}

}  // namespace

std::string_view MemoryGauge::read(KnownDescriptor& file, const char* path) {
  return read_file(file.get_or_open(path, O_RDONLY), text_);
}

std::uint64_t MemoryGauge::resident() {
  std::string_view pages = read(process_, "/proc/self/statm");
  take_word(pages);
  return to_number(take_word(pages)).value_or(0) * static_cast<std::uint64_t>(getpagesize());
}

void MemoryGauge::append_json(Buffer& out, const MemoryGroup& group) {
  out.append(R"(,"memory":)");
  append_decimal(out, resident());
  const std::string_view machine = read(machine_, "/proc/meminfo");
  std::uint64_t limit = number_after("MemTotal:", machine).value_or(0) << 10;
  std::uint64_t free = number_after("MemAvailable:", machine).value_or(0) << 10;
  if (limit == 0) return out.append(R"(,"memory_limit":null,"memory_free":null)");
  if (group.limit < limit) {
    limit = group.limit;
    const std::uint64_t used = bytes_in_use(read(group_, group.statistics.c_str()));
    free = std::min(free, limit - std::min(limit, used));
  }
  out.append(R"(,"memory_limit":)");
  append_decimal(out, limit);
  out.append(R"(,"memory_free":)");
  append_decimal(out, free);
}

void MemoryGauge::close() {
  for (KnownDescriptor* file : {&process_, &machine_, &group_}) file->close();
}

}  // namespace hybridlog::core
