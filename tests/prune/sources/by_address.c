/* One translation unit around a fatbin, which it reads by address. With REGISTERED it also
   registers the fatbin as nvcc's stubs do, so that nothing but this read tells the two apart. */
#pragma GCC visibility push(hidden)
#include "embedded.h"

void hand_over(const void *wrapper);

#if REGISTERED
__attribute__((constructor)) static void register_all(void) { hand_over(&__fatDeviceText); }
#else
const void *WRAPPER(void) { return &__fatDeviceText; }
#endif

const unsigned char *BYTES(void) { return (const unsigned char *)fatbinData + OFFSET; }
