#include <hybridlog/hybridlog.h>

extern "C" void log_to(const char* logger, const char* text) {
  HYBRIDLOG_TO(hybridlog::get_logger(logger), WARNING, "{}", text);
}
