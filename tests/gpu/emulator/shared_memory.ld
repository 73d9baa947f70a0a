/* Puts a binary's static __shared__ arrays side by side, so that each block can find them as NaN. */
SECTIONS {
  .emulated_shared : {
    HIDDEN(emulated_shared_begin = .);
    *(.bss.*emulated_shared*)
    HIDDEN(emulated_shared_end = .);
  }
} INSERT BEFORE .bss;
