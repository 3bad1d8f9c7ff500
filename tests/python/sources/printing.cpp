// Code that knows nothing of hybridlog, for capture_output().
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <string>

extern "C" {

void out(const char* text) { std::printf("%s", text); }
void err(const char* text) { std::fprintf(stderr, "%s", text); }
void put_line(const char* text) { std::puts(text); }
void to_cout(const char* text) { std::cout << text << '\n'; }
void to_cerr(const char* text) { std::cerr << text; }

void flood(int lines, int width) {
  const std::string filler(static_cast<std::size_t>(width) - 9, 'x');
  for (int i = 0; i < lines; ++i) std::printf("%08d%s\n", i, filler.c_str());
}

// `pause` is in microseconds, and lets the reader take the words first.
void die(const char* how, int pause) {
  std::printf("last on stdout\n");
  std::fprintf(stderr, "last on stderr");
  usleep(static_cast<useconds_t>(pause));
  const std::string way = how;
  if (way == "exit") std::exit(3);
  if (way == "abort") std::abort();
  int* volatile nowhere = nullptr;
  *nowhere = 1;
}
}
