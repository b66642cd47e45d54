// The smallest conforming plugin: it replaces every manual compaction with a fixed summary.
//
//   cc -shared -fPIC -Iabi/include abi/examples/plugin.c -o example.so && forefold check example.so

#include "forefold.h"
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef struct Call {
  uint64_t handle;
  uint32_t status;
  const char *result;
  struct Call *next;
} Call;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Call *calls;
static uint64_t last_handle;

static uint64_t start(uint32_t status, const char *result) {
  Call *call = malloc(sizeof *call);
  pthread_mutex_lock(&lock);
  uint64_t handle = ++last_handle;
  if (call) {
    *call = (Call){handle, status, result, calls};
    calls = call;
  }
  pthread_mutex_unlock(&lock);
  return handle;
}

// Removes a call. Its handle is stale from then on.
static Call *take(uint64_t handle) {
  pthread_mutex_lock(&lock);
  Call **link = &calls;
  while (*link && (*link)->handle != handle) link = &(*link)->next;
  Call *call = *link;
  if (call) *link = call->next;
  pthread_mutex_unlock(&lock);
  return call;
}

// A real plugin would parse the JSON.
static bool is_manual(const uint8_t *input, size_t len) {
  for (size_t at = 0; at + 8 <= len; at++) {
    if (memcmp(input + at, "\"manual\"", 8) == 0) return true;
  }
  return false;
}

static uint64_t before_compact(const uint8_t *input, size_t len) {
  if (!input || len > FOREFOLD_MAX_MESSAGE_BYTES) return start(FOREFOLD_FAILED, "the input is null or too large");
  if (!is_manual(input, len)) return start(FOREFOLD_DONE, "null");
  return start(FOREFOLD_DONE, "{\"compaction\":{\"summary\":\"Written by the example plugin.\",\"firstKeptEntryId\":null}}");
}

static ForefoldStep next(uint64_t handle, bool wait) {
  (void)wait;
  Call *call = take(handle);
  if (!call) return (ForefoldStep){.status = FOREFOLD_STALE};
  ForefoldStep step = {call->status, 0, (uint8_t *)call->result, strlen(call->result)};
  free(call);
  return step;
}

static bool reply(uint64_t handle, uint64_t ask, const uint8_t *answer, size_t len) {
  (void)handle, (void)ask, (void)answer, (void)len;
  return false;
}

static void cancel(uint64_t handle) { free(take(handle)); }

// The results are string literals, so there is nothing to free.
static void release(uint8_t *data, size_t len) { (void)data, (void)len; }

static const ForefoldModule modules[] = {{.id = "example", .session_before_compact = before_compact}};
static const ForefoldPlugin plugin = {FOREFOLD_ABI_VERSION, sizeof plugin, modules, 1, next, reply, cancel, release};

const ForefoldPlugin *forefold_plugin(void) { return &plugin; }
