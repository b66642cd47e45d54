// A C plugin with whichever defect the compiler's -D flags choose. As it is, it never lets a handle go stale.

#include "forefold.h"
#include <stdlib.h>

#ifndef ID
#define ID "variant"
#endif
#ifndef VERSION
#define VERSION FOREFOLD_ABI_VERSION
#endif
#ifndef SIZE
#define SIZE sizeof(ForefoldPlugin)
#endif
#ifndef STATUS
#define STATUS FOREFOLD_DONE
#endif
#ifndef NEXT
#define NEXT next
#endif

static uint64_t hook(const uint8_t *input, size_t len) {
#ifdef CRASH_ON_NULL
  if (!input) abort();
#endif
  return 1;
}
#ifdef KEEPS_A_STRANGER
#define HOOK session_before_compact
static uint8_t verdict[] = "{\"compaction\":{\"summary\":\"s\",\"firstKeptEntryId\":\"stranger\"}}";
static ForefoldStep next(uint64_t call, bool wait) {
  return (ForefoldStep){.status = STATUS, .data = verdict, .len = sizeof verdict - 1};
}
#else
#define HOOK turn_end
static ForefoldStep next(uint64_t call, bool wait) { return (ForefoldStep){.status = STATUS}; }
#endif
static bool reply(uint64_t call, uint64_t ask, const uint8_t *answer, size_t len) { return false; }
static void cancel(uint64_t call) {}
static void release(uint8_t *data, size_t len) {}

static const ForefoldModule modules[] = {{.id = ID, .HOOK = hook}};
static const ForefoldPlugin plugin = {VERSION, SIZE, modules, 1, NEXT, reply, cancel, release};

#ifdef NO_SYMBOL
// A host that loaded this library to look for the symbol would die here.
__attribute__((constructor)) static void boom(void) { abort(); }
#else
const ForefoldPlugin *forefold_plugin(void) { return &plugin; }
#endif
