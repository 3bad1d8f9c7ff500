// Scores a classifier, and logs the evaluation's MLPerf events from C++.
#include <hybridlog/mllog.h>

#include <algorithm>
#include <cstdint>

// `scores` has a row of `classes` numbers for each of the `samples` labels.
extern "C" double evaluate(const float* scores, const std::int64_t* labels, std::int64_t samples,
                           std::int64_t classes, int epoch) {
  HYBRIDLOG_MLLOG_START("eval_start", hybridlog::field("epoch_num", epoch));
  std::int64_t correct = 0;
  for (std::int64_t i = 0; i < samples; ++i) {
    const float* row = scores + (i * classes);
    if (std::max_element(row, row + classes) - row == labels[i]) ++correct;
  }
  const double accuracy = static_cast<double>(correct) / static_cast<double>(samples);
  HYBRIDLOG_MLLOG_EVENT("eval_accuracy", accuracy, hybridlog::field("epoch_num", epoch));
  HYBRIDLOG_MLLOG_END("eval_stop", hybridlog::field("epoch_num", epoch));
  return accuracy;
}
