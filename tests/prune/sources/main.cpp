// Needs the dynamic linker's tables and the unwinding data that follows the GPU code.
#include <cstdio>

int main() {
  try {
    throw 42;
  } catch (int thrown) {
    std::printf("caught %d\n", thrown);
  }
}
