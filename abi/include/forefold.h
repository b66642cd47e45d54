// The Forefold plugin ABI. Generated from abi/src/table.rs; the JSON messages are in docs/abi.md.
//
// A plugin is a shared library that exports `forefold_plugin`. A host starts a call with a module's hook, then pulls
// steps from it with `next` until it is done, has failed or is cancelled. Libraries are never unloaded.

#ifndef FOREFOLD_H
#define FOREFOLD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef _WIN32
#define FOREFOLD_EXPORT __declspec(dllexport)
#else
#define FOREFOLD_EXPORT __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
extern "C"
#endif
FOREFOLD_EXPORT const struct ForefoldPlugin *forefold_plugin(void);

// Changes only if the table stops being compatible. New events and fields do not change it.
#define FOREFOLD_ABI_VERSION 1

// The largest input, reply or output. Larger ones are refused unread.
#define FOREFOLD_MAX_MESSAGE_BYTES 134217728

// Nothing to report yet. Call `next` again, with `wait` true. Never returned when `wait` is true.
#define FOREFOLD_PENDING 0

// `data` is a JSON request to the host. Unless `ask` is 0, answer it with `reply`. Then call `next` again.
#define FOREFOLD_ASK 1

// The call is over. `data` is its JSON result; `null` or no data means undefined.
#define FOREFOLD_DONE 2

// The call is over. `data` is one line of UTF-8 that says why.
#define FOREFOLD_FAILED 3

// The handle is unknown, finished or cancelled.
#define FOREFOLD_STALE 4

// A module: an id and its hooks, any of which may be null.
//
// A hook starts a call and returns its handle, never 0. It borrows `input` (JSON) only until it returns, does not
// block, and may be called on any thread. Bad input is reported by the call's first step, as `FOREFOLD_FAILED`.
typedef struct ForefoldModule {
  // 1 to 64 characters of `a-z`, `0-9`, `-`, `_` and `.`, ended by NUL. Unique among loaded modules.
  const char *id;
  uint64_t (*session_before_compact)(const uint8_t *input, size_t len);
  uint64_t (*turn_end)(const uint8_t *input, size_t len);
  uint64_t (*agent_settled)(const uint8_t *input, size_t len);
  // Every other event. An event that the module does not know has an undefined result.
  uint64_t (*event)(const uint8_t *input, size_t len);
} ForefoldModule;

// One step of a call. The plugin owns `data`; unless it is null, the host passes it to `release` once.
typedef struct ForefoldStep {
  uint32_t status;
  uint64_t ask;
  uint8_t *data;
  size_t len;
} ForefoldStep;

// What `forefold_plugin` returns. It and all that it points to stay valid and unchanged for the life of the process.
//
// No function here is null, unwinds or calls into the host. Each may be called on any thread.
typedef struct ForefoldPlugin {
  // `FOREFOLD_ABI_VERSION`.
  uint32_t abi_version;
  // `sizeof(ForefoldPlugin)`.
  uint32_t size;
  // 1 to 64 modules, in the order in which they run.
  const struct ForefoldModule *modules;
  size_t module_count;
  // Advances a call. With `wait` false it does quick work only. With `wait` true it blocks until there is a step
  // to report. One thread at a time for each call.
  struct ForefoldStep (*next)(uint64_t call, bool wait);
  // Answers an ask with JSON, borrowed until this returns; `null` means that the host cannot. May be called while
  // `next` blocks. Returns false if nothing awaited the answer.
  bool (*reply)(uint64_t call, uint64_t ask, const uint8_t *answer, size_t len);
  // Ends a call at any step, and makes a blocked `next` return `FOREFOLD_STALE`. Harmless on a stale handle.
  void (*cancel)(uint64_t call);
  // Frees the `data` of a step.
  void (*release)(uint8_t *data, size_t len);
} ForefoldPlugin;

#endif  /* FOREFOLD_H */
