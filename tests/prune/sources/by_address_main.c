/* Exits with 0 if the bytes that each unit reads are still EXPECTED. */
void first(unsigned char *to, unsigned long index), second(unsigned char *to, unsigned long index);
const void *volatile registered;

void hand_over(const void *wrapper) { registered = wrapper; }

int main(void) {
  static const unsigned char expected[] = {EXPECTED};
  int differences = 0;
  for (unsigned i = 0; i < sizeof expected; i++) {
    unsigned char a, b;
    first(&a, i);
    second(&b, i);
    differences |= a != expected[i] || b != expected[i];
  }
  return differences;
}
