// Extensions that are already compiled rely on every number here. Add to it; change nothing.
#include <gtest/gtest.h>
#include <hybridlog/c_api.h>
#include <hybridlog/detail/abi/core_table.h>
#include <hybridlog/detail/abi/device_ring.h>
#include <hybridlog/detail/abi/shapes.h>
#include <hybridlog/detail/arguments.h>

#include <array>
#include <cstddef>
#include <type_traits>
#include <vector>

namespace hybridlog::abi {
namespace {

#define PIN(Struct, member, offset, size) \
  static_assert(offsetof(Struct, member) == (offset) && sizeof(Struct::member) == (size))

PIN(Gate, level, 0, 4);
PIN(Site, gate, 0, 8);
PIN(Site, id, 8, 4);
PIN(MllogTarget, logger, 0, 8);
PIN(SiteFacts, version, 0, 4);
PIN(SiteFacts, kind, 4, 1);
PIN(SiteFacts, level, 8, 4);
PIN(SiteFacts, line, 12, 4);
PIN(SiteFacts, logger, 16, 8);
PIN(SiteFacts, file, 24, 8);
PIN(SiteFacts, function, 32, 8);
PIN(SiteFacts, format, 40, 8);
PIN(SiteFacts, format_size, 48, 8);
PIN(Writer, head, 0, 8);
PIN(Writer, limit, 8, 8);
PIN(Writer, notify, 16, 4);
PIN(WriterSlot, thread, 0, 8);
PIN(WriterSlot, writer, 8, 8);
PIN(RecordHeader, size, 0, 4);
PIN(RecordHeader, site, 4, 4);
PIN(RecordHeader, ticks, 8, 8);
PIN(LevelWatch, next, 0, 8);  // NOLINT(bugprone-sizeof-expression)
PIN(LevelWatch, look, 8, 8);
PIN(LevelWatch, owner, 16, 8);
PIN(CapturedRecord, level, 0, 4);
PIN(CapturedRecord, line, 4, 4);
PIN(CapturedRecord, logger, 8, 8);
PIN(CapturedRecord, logger_size, 16, 8);
PIN(CapturedRecord, file, 24, 8);
PIN(CapturedRecord, file_size, 32, 8);
PIN(CapturedRecord, text, 40, 8);
PIN(CapturedRecord, text_size, 48, 8);
PIN(hybridlog_link, magic, 0, 8);
PIN(hybridlog_link, version, 8, 4);
PIN(hybridlog_link, level, 12, 4);
PIN(hybridlog_link, core, 16, 8);  // NOLINT(bugprone-sizeof-expression)
PIN(hybridlog_link, writers, 24, 8);
PIN(hybridlog_link, on_join, 32, 8);
// The table's functions, in their order.
[[maybe_unused]] constexpr CoreTable kTable{{nullptr, hybridlog_enabled, hybridlog_log},
                                            hybridlog_register,
                                            hybridlog_reserve,
                                            hybridlog_notify,
                                            hybridlog_logger,
                                            hybridlog_log_text,
                                            hybridlog_rank,
                                            hybridlog_flush,
                                            hybridlog_mllog_target,
                                            hybridlog_device_handle,
                                            hybridlog_set_level,
                                            hybridlog_level,
                                            hybridlog_watch,
                                            hybridlog_unwatch,
                                            hybridlog_enter_scope,
                                            hybridlog_leave_scope,
                                            hybridlog_copy_scope,
                                            hybridlog_log_fatal,
                                            hybridlog_begin_capture,
                                            hybridlog_read_capture,
                                            hybridlog_end_capture,
                                            hybridlog_shown_level};
static_assert(sizeof(Site) == 16 && sizeof(RecordHeader) == 16 && sizeof(WriterSlot) == 16);
static_assert(sizeof(hybridlog_writers) == 4096 * sizeof(WriterSlot));
static_assert(kMessageLimit == 1048576);

PIN(device::Definition, key, 0, 8);
PIN(device::Definition, place, 8, 8);
PIN(device::Definition, sizes, 16, 8);
PIN(device::Definition, text, 24, 1000);
PIN(device::Ring, tail, 0, 8);
PIN(device::Ring, misses, 128, 16);
PIN(device::Ring, marks, 256, 32768 * 8);
PIN(device::Ring, words, 256 + (32768 * 8), 22 * 32768 * 8);
PIN(device::Ring, definitions, 256 + (23 * 32768 * 8), 2048 * 1024);
PIN(device::State, admitted, 0, 8);
PIN(device::State, head, 8, 8);
PIN(device::State, tail, 16, 8);
PIN(device::State, misses, 24, 16);
PIN(device::State, keys, 40, 2048 * 8);
PIN(device::Handle, ring, 0, 8);
PIN(device::Handle, state, 8, 8);
PIN(device::Handle, launched, 16, 8);
PIN(device::Handle, logger, 24, 4);
PIN(device::Handle, levels, 28, 4);
PIN(device::Runtime, version, 0, 4);
PIN(device::Runtime, device, 4, 4);
PIN(device::Runtime, look_up, 8, 8);
PIN(device::Runtime, connect, 16, 8);
static_assert(sizeof(device::Handle) == 32 && device::kNoMisses == 0xA5C3000000000000);
static_assert(device::kFirstTicket == 0x100000000 && device::kNoEntry == 2048 &&
              device::kSent == 1);

#define PIN_FUNCTION(name, ...) \
  static_assert(sizeof(static_cast<std::add_pointer_t<__VA_ARGS__>>(name)) != 0)

using std::size_t;
PIN_FUNCTION(hybridlog_register, bool(Site*, const SiteFacts*) noexcept);
PIN_FUNCTION(hybridlog_reserve, Writer*(size_t, std::uint32_t) noexcept);
PIN_FUNCTION(hybridlog_notify, void(Writer*) noexcept);
PIN_FUNCTION(hybridlog_logger, const Gate*(const char*, size_t) noexcept);
PIN_FUNCTION(hybridlog_log_text,
             void(const Gate*, int, const char*, size_t, const char*, int, const char*) noexcept);
PIN_FUNCTION(hybridlog_printf, void(std::uint32_t, const char*, ...) noexcept);
PIN_FUNCTION(hybridlog_period_passed, bool(std::uint64_t*, double) noexcept);
PIN_FUNCTION(hybridlog_rank, int() noexcept);
PIN_FUNCTION(hybridlog_flush, bool() noexcept);
PIN_FUNCTION(hybridlog_mllog_target, const MllogTarget*() noexcept);
PIN_FUNCTION(hybridlog_device_handle,
             void(const device::Runtime*, const Gate*, device::Handle*) noexcept);
PIN_FUNCTION(hybridlog_enter_scope, char*(size_t) noexcept);
PIN_FUNCTION(hybridlog_leave_scope, void(char*) noexcept);
PIN_FUNCTION(hybridlog_copy_scope, size_t(char*, size_t) noexcept);
PIN_FUNCTION(hybridlog_enabled, int(const char*, int));
PIN_FUNCTION(hybridlog_log,
             void(const char*, int, const char*, int, const char*, const char*, size_t));

template <class... Enum>
std::vector<int> numbers(Enum... values) {
  return {static_cast<int>(values)...};
}

template <class T>
std::vector<int> bytes_of(const T& value) {
  std::string bytes;
  detail::append_wire(bytes, detail::to_wire(value));
  const auto* first = reinterpret_cast<const unsigned char*>(bytes.data());
  return {first, first + bytes.size()};
}

TEST(Abi, TagsAndKindsKeepTheirNumbers) {
  EXPECT_EQ(numbers(Tag::Bool, Tag::Char, Tag::CodePoint, Tag::Int, Tag::UInt, Tag::Int128,
                    Tag::UInt128, Tag::Float, Tag::Double, Tag::LongDouble, Tag::Pointer,
                    Tag::String, Tag::Range, Tag::Key, Tag::Logger, Tag::Json, Tag::Composite),
            numbers(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17));
  EXPECT_EQ(numbers(Shape::Tuple, Shape::Set, Shape::Map, Shape::Variant, Shape::Joined,
                    Shape::Complex, Shape::Duration, Shape::None, Shape::Symbol, Shape::Verbatim),
            numbers(1, 2, 3, 4, 5, 6, 7, 8, 9, 10));
  EXPECT_EQ(numbers(SiteKind::Message, SiteKind::MessageTo, SiteKind::MllogStart,
                    SiteKind::MllogEnd, SiteKind::MllogEvent),
            numbers(0, 1, 2, 3, 4));
}

TEST(Abi, ValuesKeepTheirEncoding) {
  EXPECT_EQ(bytes_of(true), numbers(1, 1));
  EXPECT_EQ(bytes_of(U'\u4E16'), numbers(3, 0x16, 0x4E, 0, 0));
  EXPECT_EQ(bytes_of(short{-2}), numbers(4, 254, 255, 255, 255, 255, 255, 255, 255));
  EXPECT_EQ(bytes_of(258U), numbers(5, 2, 1, 0, 0, 0, 0, 0, 0));
  EXPECT_EQ(bytes_of(1.0F), numbers(8, 0, 0, 0x80, 0x3F));
  EXPECT_EQ(bytes_of(1.0), numbers(9, 0, 0, 0, 0, 0, 0, 0xF0, 0x3F));
  EXPECT_EQ(bytes_of(1.0L).size(), 17U);
  EXPECT_EQ(bytes_of("ab"), numbers(12, 2, 0, 0, 0, 'a', 'b'));
  EXPECT_EQ(bytes_of(std::array{true, false}), numbers(13, 2, 0, 0, 0, 1, 1, 1, 0));
  EXPECT_EQ(bytes_of(detail::Field<char>{"k", 'v'}), numbers(14, 1, 0, 0, 0, 'k', 2, 'v'));
}

TEST(Abi, KernelsKeepTheirNumbersAndChecks) {
  using namespace device;
  EXPECT_EQ(numbers(kCheck, kTime, kLaunched, kOrigin, kBlock, kKinds, kValues),
            numbers(0, 1, 2, 3, 4, 5, 6));
  EXPECT_EQ(numbers(Kind::None, Kind::Bool, Kind::Char, Kind::Int, Kind::UInt, Kind::Float,
                    Kind::Double, Kind::Pointer, Kind::Dim3),
            numbers(0, 1, 2, 3, 4, 5, 6, 7, 8));
  EXPECT_EQ(numbers(kFull, kBadState, Mapping::Kept, Mapping::Lost, Mapping::Unknown),
            numbers(0, 1, 0, 1, 2));
  EXPECT_EQ(mix(2, 3), 0x9E3779B9E17D05ACU);
  EXPECT_EQ(key_from(5), 22U);
  EXPECT_EQ(seal(0), 0x9E37U);
}

TEST(Abi, ThreadsKeepTheirSlots) {
  EXPECT_EQ(&slot_of(1) - hybridlog_writers, 0x9E3);
  EXPECT_EQ(&slot_of(std::uintptr_t{1} << 44) - hybridlog_writers, 0xA7C);
}

}  // namespace
}  // namespace hybridlog::abi
