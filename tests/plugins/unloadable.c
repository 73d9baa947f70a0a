/* A plugin in plain C with one fault, which a FAULT_* macro chooses, that shows as it is loaded. */
#include <plugbench/abi/plugin.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#ifdef FAULT_missing_symbol
void symbol_that_no_library_has(void);
#endif

__attribute__((constructor)) static void on_load(void) {
  /* Lets a test count the loads. */
  const char* tally = getenv("TEST_LOAD_TALLY");
  FILE* file = tally != NULL ? fopen(tally, "a") : NULL;
  if (file != NULL) {
    fputc('x', file);
    fclose(file);
  }
#if defined(FAULT_missing_symbol)
  symbol_that_no_library_has();
#elif defined(FAULT_aborts_on_load)
  fputs("the licence server is gone\n", stderr);
  abort();
#elif defined(FAULT_exits_on_load)
  exit(0);
#elif defined(FAULT_hangs_on_load)
  for (;;) {
    pause();
  }
#elif defined(FAULT_prints_on_load)
  /* More than a pipe holds. */
  for (int i = 0; i < 20000; ++i) {
    puts("{\"chatter\": true}\nend");
  }
  fflush(stdout);
#endif
}

#ifndef FAULT_no_entry
static const PbComponent component = {
    .size = PB_COMPONENT_SIZE, .kind = "gadget", .name = "plain", .summary = "red\x1b[31m"};
static const PbComponent* const components[] = {&component};

const PbPlugin* plugbench_plugin(void) {
  static PbPlugin plugin = {PB_PLUGIN_SIZE, PB_ABI_VERSION, "plain", "1.0", 1, components};
#ifdef FAULT_other_abi
  plugin.abi_version = 99;
#endif
  return &plugin;
}
#endif
