/* Exits with 0 if the bytes that each unit points at are still EXPECTED. */
const unsigned char *first(void), *second(void);
const void *volatile registered;

void hand_over(const void *wrapper) { registered = wrapper; }

int main(void) {
  static const unsigned char expected[] = {EXPECTED};
  int differences = 0;
  for (unsigned i = 0; i < sizeof expected; i++)
    differences |= first()[i] != expected[i] || second()[i] != expected[i];
  return differences;
}
