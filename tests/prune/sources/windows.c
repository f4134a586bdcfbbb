// A DLL without a C runtime, and with -DPROGRAM the program that loads it.
#ifdef PROGRAM
__declspec(dllimport) int count_code_objects(void);
__declspec(dllimport) void ExitProcess(int);

void start(void) { ExitProcess(count_code_objects()); }
#else
typedef unsigned long long u64;
typedef void (*constructor)(void);
__attribute__((section(".CRT$XCA"))) const constructor first = 0;
__attribute__((section(".CRT$XCZ"))) const constructor last = 0;
static int count;

void* __hipRegisterFatBinary(const char** wrapper) {
  const char *bundle = wrapper[1], *entry = bundle + 32;
  for (u64 left = *(const u64*)(bundle + 24); left; left--) {
    const u64* fields = (const u64*)entry;
    count += fields[1] && *(const int*)(bundle + fields[0]) == 0x464C457F;
    entry += 24 + fields[2];
  }
  return &count;
}

__declspec(dllexport) int count_code_objects(void) {
  for (const constructor* volatile each = &first; each < &last; each++)
    if (*each) (*each)();
  return 100 + count;
}

void __hipRegisterFunction(void) {}
void __hipRegisterVar(void) {}
void __hipUnregisterFatBinary(void) {}
void __hipPopCallConfiguration(void) {}
void hipLaunchKernel(void) {}
int atexit(constructor unused) { return 0; }
#endif
