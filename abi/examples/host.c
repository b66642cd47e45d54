// A host in plain C. It runs one manual compaction through the chain and prints the winning result.
//
//   cc -Iabi/include abi/examples/host.c -o host -ldl && ./host FOLDER PLUGIN...
//
// It has no session of its own: FOLDER holds the event as input.json, and the answer to each type of ask as
// TYPE.json. The times of the calls go to standard error.

#define _GNU_SOURCE
#include "forefold.h"
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

// The contents of FOLDER/NAME.json, or "null", which tells the plugin that we cannot answer.
static char *slurp(const char *folder, const char *name) {
  char path[4096], *text = NULL;
  size_t size = 0;
  snprintf(path, sizeof path, "%s/%s.json", folder, name);
  FILE *file = fopen(path, "r");
  if (!file) return strdup("null");
  if (getdelim(&text, &size, '\0', file) < 0) exit(1);
  fclose(file);
  return text;
}

// Pulls a call to its end. Returns its result, or NULL if that is undefined or the call failed.
static char *finish(const ForefoldPlugin *plugin, uint64_t call, const char *folder) {
  for (;;) {
    ForefoldStep step = plugin->next(call, true);
    char *text = step.data ? strndup((char *)step.data, step.len) : strdup("null");
    if (step.data) plugin->release(step.data, step.len);
    if (step.status == FOREFOLD_DONE && strcmp(text, "null") != 0) return text;
    char type[64];
    if (step.status == FOREFOLD_ASK && step.ask && sscanf(text, "{\"type\":\"%63[a-z_]", type) == 1) {
      char *answer = slurp(folder, type);
      plugin->reply(call, step.ask, (uint8_t *)answer, strlen(answer));
      free(answer);
    } else if (step.status == FOREFOLD_FAILED || strstr(text, "\"notify\"")) {
      fprintf(stderr, "%s\n", text);
    }
    free(text);
    if (step.status != FOREFOLD_ASK) return NULL;
  }
}

static double milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

int main(int argc, char **argv) {
  if (argc < 3) return fprintf(stderr, "usage: %s FOLDER PLUGIN...\n", argv[0]), 2;
  char *input = slurp(argv[1], "input"), *winner = NULL;
  bool cancelled = false;
  for (int file = 2; file < argc && !cancelled; file++) {
    void *library = dlopen(argv[file], RTLD_NOW | RTLD_LOCAL);
    const ForefoldPlugin *(*entry)(void) = library ? dlsym(library, "forefold_plugin") : NULL;
    const ForefoldPlugin *plugin = entry ? entry() : NULL;
    if (!plugin || plugin->abi_version != FOREFOLD_ABI_VERSION || plugin->size < sizeof *plugin) {
      return fprintf(stderr, "%s is not a plugin of this version\n", argv[file]), 1;
    }
    for (size_t index = 0; index < plugin->module_count && !cancelled; index++) {
      const ForefoldModule *module = &plugin->modules[index];
      if (!module->session_before_compact) continue;
      double started = milliseconds();
      char *result = finish(plugin, module->session_before_compact((uint8_t *)input, strlen(input)), argv[1]);
      fprintf(stderr, "%s: %.1f ms\n", module->id, milliseconds() - started);
      if (!result) continue;
      free(winner);
      winner = result;
      cancelled = strstr(result, "\"cancel\":true") != NULL;
    }
  }
  puts(winner ? winner : "null");
  free(winner);
  free(input);
  return 0;
}
