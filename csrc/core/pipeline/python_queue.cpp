#include "core/pipeline/python_queue.h"

#include <climits>
#include <cstring>
#include <new>

namespace hybridlog::core {
namespace {

Block* first_block(Budget& budget) {
  Block* block = budget.take_block(Budget::kPage, INT_MAX, Stage::Backlog);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

}  // namespace

PythonQueue::PythonQueue(Budget& budget) : ring_(budget, Stage::Backlog, first_block(budget)) {}

bool PythonQueue::push(const Entry& entry, int level) {
  const Header header{entry.facts, static_cast<std::uint32_t>(entry.thread_name.size()),
                      static_cast<std::uint32_t>(entry.settled.size()), entry.payload.size(),
                      entry.lines.size()};
  char* out = ring_.reserve(header.total(), level);
  if (out == nullptr) return false;
  std::memcpy(out, &header, sizeof(header));
  out += sizeof(header);
  for (const std::string_view part :
       {entry.thread_name, entry.settled, entry.payload, entry.lines}) {
    out += part.copy(out, part.size());
  }
  if (entry.facts.serial != 0) native_waiting_.fetch_add(1);
  ring_.publish(header.total());
  ring_.leave_huge_block();
  pushed_.fetch_add(1);
  return true;
}

std::size_t PythonQueue::read(const char* bytes, Entry& entry) {
  Header header{};
  std::memcpy(&header, bytes, sizeof(header));
  bytes += sizeof(header);
  entry = {
      header.facts,
      {bytes, header.name_size},
      {bytes + header.name_size, header.settled_size},
      {bytes + header.name_size + header.settled_size, header.payload_size},
      {bytes + header.name_size + header.settled_size + header.payload_size, header.lines_size}};
  return header.total();
}

bool PythonQueue::front(Entry& entry) {
  const char* bytes = ring_.peek();
  return bytes != nullptr && read(bytes, entry) != 0;
}

void PythonQueue::pop() {
  Header header{};
  std::memcpy(&header, ring_.peek(), sizeof(header));
  ring_.pop(header.total());
  ring_.peek();  // gives an emptied block back
  if (header.facts.serial != 0) native_waiting_.fetch_sub(1);
  handled_.fetch_add(1);
}

}  // namespace hybridlog::core
