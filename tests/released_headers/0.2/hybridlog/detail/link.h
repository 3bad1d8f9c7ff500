/* How a library that was built with HYBRIDLOG_OPTIONAL and the core find each other, whichever is
   loaded first. In C, for c_api.h. Like abi.h, it only ever grows.

   Each library has one hidden link, and an ELF note that says where that is. The core has one too.
   Whoever is loaded goes through the notes of all that is loaded already. So nothing is exported or
   opened, and neither side keeps the other from being unloaded. */
#ifndef HYBRIDLOG_DETAIL_LINK_H_
#define HYBRIDLOG_DETAIL_LINK_H_

/* NOLINTBEGIN(modernize-*,misc-definitions-in-headers,performance-no-int-to-ptr): this is C */
#include <limits.h> /* which also says whether the C library is glibc */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__linux__) && defined(__GLIBC__) && defined(__LP64__) && \
    (defined(__x86_64__) || defined(__aarch64__))
#define HYBRIDLOG_DETAIL_MAY_HAVE_CORE 1
#else
#define HYBRIDLOG_DETAIL_MAY_HAVE_CORE 0
#endif

#ifdef __cplusplus
#define HYBRIDLOG_DETAIL_CAST(type, value) static_cast<type>(value)
#define HYBRIDLOG_DETAIL_AT(type, address) reinterpret_cast<type*>(address)
#define HYBRIDLOG_DETAIL_NULL nullptr
extern "C" {
#else
#define HYBRIDLOG_DETAIL_CAST(type, value) ((type)(value))
#define HYBRIDLOG_DETAIL_AT(type, address) ((type*)(address))
#define HYBRIDLOG_DETAIL_NULL NULL
#endif

struct hybridlog_link;

/* The start of the table that the core hands out. abi::CoreTable has the rest. */
struct hybridlog_core {
  /* Fills the link in, unless it is of a newer version than the core. */
  void (*join)(struct hybridlog_link* link);
  int (*enabled)(const char* logger, int level);
  void (*log)(const char* logger, int level, const char* file, int line, const char* function,
              const char* text, size_t text_size);
};

#define HYBRIDLOG_DETAIL_LINK_MAGIC UINT64_C(0x6B6E696C2D676C68)
#define HYBRIDLOG_DETAIL_NOT_LOOKED INT32_MIN
#define HYBRIDLOG_DETAIL_JOINED (INT32_MIN + 1)

struct hybridlog_link {
  uint64_t magic;
  uint32_t version; /* abi::kVersion */
  /* The gate of every call site that has not registered with a core: one of the two values above,
     which let each call through, or else the level from which records go to stderr. */
  int32_t level;
  const struct hybridlog_core* core; /* stored after `writers`, and before `level` */
  void* writers;
};

/* The version is in the name, so that one library may hold headers of two releases. */
#define HYBRIDLOG_DETAIL_LINK hybridlog_link_2

#if HYBRIDLOG_DETAIL_MAY_HAVE_CORE
extern __attribute__((visibility("hidden"))) struct hybridlog_link HYBRIDLOG_DETAIL_LINK;
__attribute__((weak, used))
#else
__attribute__((unused)) static
#endif
struct hybridlog_link HYBRIDLOG_DETAIL_LINK = {HYBRIDLOG_DETAIL_LINK_MAGIC, 2,
                                               HYBRIDLOG_DETAIL_NOT_LOOKED, HYBRIDLOG_DETAIL_NULL,
                                               HYBRIDLOG_DETAIL_NULL};

#if HYBRIDLOG_DETAIL_MAY_HAVE_CORE

/* The note holds two distances from one place: to the link, and to the file's first byte. Their
   difference stays right when patchelf moves the note, as it does for auditwheel. */
#ifndef __CUDA_ARCH__
__asm__(
    ".pushsection .note.hybridlog,\"a\",%note\n"
    ".hidden __ehdr_start\n"
    ".balign 4\n"
    ".long 10, 8, 1\n"
    ".asciz \"hybridlog\"\n"
    ".balign 4\n"
    ".long hybridlog_link_2 - .\n"
    ".long __ehdr_start - . + 4\n"
    ".popsection");
#endif

/* What is needed of <link.h>, whose thousands of macros would clash with users' names. */
struct hybridlog_segment {
  uint32_t type, flags;
  uint64_t offset, address, physical_address, file_size, size, alignment;
};
struct hybridlog_object {
  uintptr_t base;
  const char* name;
  const struct hybridlog_segment* segments;
  uint16_t count;
};
__attribute__((visibility("default"))) int hybridlog_for_each_object(
    int (*visit)(struct hybridlog_object*, size_t, void*), void* data) __asm__("dl_iterate_phdr");

enum { kHybridlogLoad = 1, kHybridlogNote = 4, kHybridlogWritable = 2, kHybridlogReadable = 4 };

/* Tools that edit a library can leave a note's header pointing anywhere. */
static inline int hybridlog_is_mapped(const struct hybridlog_object* object, uint64_t address,
                                      uint64_t size, uint32_t flag) {
  for (int i = 0; i < object->count; ++i) {
    const struct hybridlog_segment* segment = &object->segments[i];
    if (segment->type == kHybridlogLoad && (segment->flags & flag) != 0 &&
        address >= segment->address && address + size <= segment->address + segment->size) {
      return 1;
    }
  }
  return 0;
}

/* Null unless a link lies at that distance from the object's first byte. */
static inline struct hybridlog_link* hybridlog_link_at(const struct hybridlog_object* object,
                                                       uint64_t distance) {
  const struct hybridlog_segment* first = object->segments;
  while (first->type != kHybridlogLoad) ++first; /* there is one, with the note in it */
  const uint64_t address = first->address + distance;
  struct hybridlog_link* link = HYBRIDLOG_DETAIL_AT(struct hybridlog_link, object->base + address);
  return address % 8 == 0 &&
                 hybridlog_is_mapped(object, address, sizeof(*link), kHybridlogWritable) != 0 &&
                 link->magic == HYBRIDLOG_DETAIL_LINK_MAGIC
             ? link
             : HYBRIDLOG_DETAIL_NULL;
}

/* Calls `visit` with the link of each of the object's notes. */
static inline void hybridlog_for_each_link(const struct hybridlog_object* object,
                                           void (*visit)(struct hybridlog_link*)) {
  for (int i = 0; i < object->count; ++i) {
    const struct hybridlog_segment* segment = &object->segments[i];
    struct {
      uint32_t name_size, size, type;
      char name[12];
      int32_t to_link, to_start;
    } note;
    if (segment->type != kHybridlogNote ||
        hybridlog_is_mapped(object, segment->address, segment->size, kHybridlogReadable) == 0) {
      continue;
    }
    for (uint64_t at = 0; at + sizeof(note) <= segment->size;) {
      memcpy(&note, HYBRIDLOG_DETAIL_AT(const char, object->base + segment->address + at),
             sizeof(note));
      if (note.name_size == 10 && note.type == 1 && memcmp(note.name, "hybridlog", 10) == 0) {
        struct hybridlog_link* link =
            hybridlog_link_at(object, HYBRIDLOG_DETAIL_CAST(uint32_t, note.to_link) -
                                          HYBRIDLOG_DETAIL_CAST(uint32_t, note.to_start));
        if (link != HYBRIDLOG_DETAIL_NULL) visit(link);
      }
      at += 12 + ((note.name_size + UINT64_C(3)) / 4 * 4) + ((note.size + UINT64_C(3)) / 4 * 4);
    }
  }
}

#endif /* HYBRIDLOG_DETAIL_MAY_HAVE_CORE */

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,misc-definitions-in-headers,performance-no-int-to-ptr) */

#endif /* HYBRIDLOG_DETAIL_LINK_H_ */
