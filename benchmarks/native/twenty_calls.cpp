// Compiled for its compile time alone: as it is with hybridlog, and with -DQUILL.
#include <cstdint>
#include <string>
#include <string_view>

#ifdef QUILL
// Quill's two front-end headers; its back end would be compiled once, in another file.
#include <quill/LogMacros.h>
#include <quill/Logger.h>
extern quill::Logger* logger;
#define SAY(...) LOG_INFO(logger, __VA_ARGS__)
#else
#include <hybridlog/hybridlog.h>
#define SAY(...) LOG_INFO(__VA_ARGS__)
#endif

void log_twenty(int i, int64_t wide, unsigned u, float f, double d, bool b, char c,
                const char* chars, const std::string& text, std::string_view view) {
  SAY("started");
  SAY("{}", i);
  SAY("{}", wide);
  SAY("{:x}", u);
  SAY("{:.2f}", f);
  SAY("{:.4f}", d);
  SAY("{}", b);
  SAY("{}", c);
  SAY("{}", chars);
  SAY("{}", text);
  SAY("{}", view);
  SAY("{} {}", i, i);
  SAY("{} {}", i, d);
  SAY("{} {}", text, wide);
  SAY("{} {}", chars, f);
  SAY("{} {} {}", i, i, d);
  SAY("{} {} {}", view, b, u);
  SAY("{} {} {}", text, text, c);
  SAY("{} {} {} {}", wide, wide, f, d);
  SAY("{} {} {} {} {}", i, chars, d, text, b);
}
