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

/* A compiler folds the address into a load, or into an indexed operand, where it can. */
void READ(unsigned char *to, unsigned long index) {
  const unsigned char *from = (const unsigned char *)fatbinData + OFFSET;
#if WAY == 0
  const unsigned char *volatile pointer = from;
  *to = pointer[index];
#elif WAY == 1
  *to = from[index];
#else
  unsigned char volatile copy[SIZE];
  unsigned char whole[SIZE];
  __builtin_memcpy(whole, from, SIZE);
  for (unsigned i = 0; i < SIZE; i++) copy[i] = whole[i];
  *to = copy[index];
#endif
}
