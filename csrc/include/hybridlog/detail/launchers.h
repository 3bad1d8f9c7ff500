// SPDX-License-Identifier: Apache-2.0
// A process's place in a job, from its launcher's variables. The core reads it here, and so does a
// library that has no core.
#ifndef HYBRIDLOG_DETAIL_LAUNCHERS_H_
#define HYBRIDLOG_DETAIL_LAUNCHERS_H_

#include <cstddef>
#include <cstdlib>
#include <cstring>

namespace hybridlog::detail {
namespace {

// The names of a launcher's variables; null where it has none.
struct Launcher {
  const char* rank;
  const char* local_rank;
  const char* world_size;
  bool needs_size = false;  // its rank is also set where it has started nothing
};

// docs/ranks.md has the same table, with the source of each row. Launchers run inside each other
// and variables are inherited, so the one that is usually nearer to the process comes first.
// NOLINTNEXTLINE(modernize-avoid-c-arrays)
constexpr Launcher kLaunchers[] = {
    {"RANK", "LOCAL_RANK", "WORLD_SIZE"},  // torchrun
    {"HOROVOD_RANK", "HOROVOD_LOCAL_RANK", "HOROVOD_SIZE"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_SIZE"},  // MVAPICH
    {"PMI_RANK", "MPI_LOCALRANKID", "PMI_SIZE"},                                  // MPICH
    {"JSM_NAMESPACE_RANK", "JSM_NAMESPACE_LOCAL_RANK", "JSM_NAMESPACE_SIZE"},     // jsrun
    {"PMIX_RANK", nullptr, nullptr},
    {"SLURM_PROCID", "SLURM_LOCALID", "SLURM_STEP_NUM_TASKS", true},  // sbatch has no step
    {"PALS_RANKID", "PALS_LOCAL_RANKID", nullptr},
    {"JAX_PROCESS_ID", nullptr, "JAX_NUM_PROCESSES"},
};

constexpr int kUnset = -1;  // which scripts also set, to say "not distributed"

struct Place {
  int rank = kUnset;
  int local_rank = kUnset;
  int world_size = kUnset;
  bool certain = true;  // false if only the process group will tell
};

// `ignore(name)` is called for a variable whose value is no count, perhaps more than once.
template <class Ignore>
class PlaceReader {
 public:
  explicit PlaceReader(Ignore ignore) : ignore_(ignore) {}

  // Outside a job the rank is kUnset.
  __attribute__((cold)) Place read() const {
    const Place task = find_task(0);
    const bool has_task = task.rank != kUnset;
    if (count("LOCAL_RANK") != kUnset && (!has_task || is_lightning_inside(task))) {
      return from_lightning();
    }
    if (!has_task) return task;
    return {task.rank, greater(task.local_rank, 0), greater(task.world_size, task.rank + 1)};
  }

 private:
  static constexpr std::size_t kAfterTorchrun = 1;
  static constexpr int kLimit = 1 << 30;

  static int greater(int one, int other) { return one > other ? one : other; }

  static const char* after_blanks(const char* text) { return text + std::strspn(text, " \t\r\n"); }
  static const char* variable(const char* name) {
    const char* text = name != nullptr ? std::getenv(name) : nullptr;  // NOLINT(concurrency-*)
    return after_blanks(text != nullptr ? text : "");
  }

  __attribute__((noinline)) int count(const char* name, int otherwise = kUnset) const {
    const char* text = variable(name);
    if (*text == 0) return otherwise;
    char* end = nullptr;
    const long number = std::strtol(text, &end, 10);
    if (*text != '+' && *after_blanks(end) == 0 && number >= kUnset && number < kLimit) {
      return number == kUnset ? otherwise : static_cast<int>(number);
    }
    ignore_(name);
    return otherwise;
  }

  // What the launchers say of the process that they started, which may be an ancestor of this one.
  // One launcher may set several rows, as srun does with PMIx. So what the first row lacks comes
  // from a later one with the same rank.
  Place find_task(std::size_t first_row) const {
    Place task;
    for (std::size_t row = first_row; row < sizeof(kLaunchers) / sizeof(Launcher); ++row) {
      const Launcher& launcher = kLaunchers[row];
      if (launcher.needs_size && count(launcher.world_size) == kUnset) continue;
      const int rank = count(launcher.rank);
      if (rank == kUnset || (task.rank != kUnset && task.rank != rank)) continue;
      task.rank = rank;
      if (task.local_rank == kUnset) task.local_rank = count(launcher.local_rank);
      if (task.world_size == kUnset) task.world_size = count(launcher.world_size);
      if (task.local_rank != kUnset && task.world_size != kUnset) break;
    }
    return task;
  }

  // Lightning's children get LOCAL_RANK, NODE_RANK and WORLD_SIZE, and inherit the rest. Scripts
  // export those three for a launcher's own tasks too, so the task's numbers must fail to fit.
  bool is_lightning_inside(const Place& task) const {
    if (count("RANK") == kUnset && task.rank == 0 && task.world_size <= 1) return true;
    const int node = count("NODE_RANK");
    const int local_rank = count("LOCAL_RANK", 0);
    const int world_size = count("WORLD_SIZE", 1);
    // torchrun numbers the nodes as they arrive, whatever NODE_RANK says.
    if (node == kUnset || *variable("TORCHELASTIC_RUN_ID") != 0) return false;
    if (task.world_size != kUnset && world_size > task.world_size) return true;
    if (find_task(kAfterTorchrun).local_rank == local_rank) return false;
    // Before a process come the earlier ones of its node, and at least one of each earlier node.
    return local_rank > 0 && local_rank < world_size && task.rank < node + local_rank;
  }

  // Lightning gives no global rank. Past the first node it follows from the number of processes on
  // a node, which it does not give either; the estimate is exact on the last node.
  Place from_lightning() const {
    const int local_rank = count("LOCAL_RANK", 0);
    const int node = count("NODE_RANK", 0);
    const int world_size = count("WORLD_SIZE", 1);
    int known = count("LOCAL_WORLD_SIZE");
    const Place outer = find_task(kAfterTorchrun);
    const int nodes = outer.world_size;  // if there is one task on each
    if (known == kUnset && outer.rank == node && nodes > node && world_size % nodes == 0) {
      known = world_size / nodes;
    }
    const long long on_a_node =
        known != kUnset ? known : greater(world_size / (node + 1), local_rank + 1);
    const long long position = (node * on_a_node) + local_rank;
    const int rank = position < kLimit ? static_cast<int>(position) : kLimit;
    return {rank, local_rank, greater(world_size, rank + 1), node == 0 || known != kUnset};
  }

  Ignore ignore_;
};

}  // namespace
}  // namespace hybridlog::detail

#endif  // HYBRIDLOG_DETAIL_LAUNCHERS_H_
