#include "core/base/own_pipe.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <memory>

#include "core/base/descriptor.h"
#include "core/base/kernel_files.h"

namespace hybridlog::core {

bool is_read_here(int descriptor) {
  struct stat pipe{};
  if (fstat(descriptor, &pipe) != 0 || !S_ISFIFO(pipe.st_mode)) return false;
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir("/proc/self/fd"), closedir);
  while (const dirent* entry = folder != nullptr ? readdir(folder.get()) : nullptr) {
    const std::optional<std::uint64_t> number = to_number(entry->d_name);
    const int other = number ? static_cast<int>(*number) : -1;
    struct stat status{};
    if (fstat(other, &status) == 0 && is_same_file(status, pipe) &&
        (fcntl(other, F_GETFL) & O_ACCMODE) != O_WRONLY) {
      return true;
    }
  }
  return false;
}

}  // namespace hybridlog::core
