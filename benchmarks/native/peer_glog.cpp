#define GLOG_USE_GLOG_EXPORT
#include <glog/logging.h>

#define PEER_INFO(streamed, ...) LOG(INFO) << streamed
#define PEER_DEBUG(streamed, ...) VLOG(1) << streamed
#include "workload.h"

void peer_start(const char* path) {
  FLAGS_timestamp_in_logfile_name = false;
  google::InitGoogleLogging("bench");
  google::SetLogDestination(google::GLOG_INFO, path);
  google::SetLogSymlink(google::GLOG_INFO, "");
}

void peer_flush() { google::FlushLogFiles(google::GLOG_INFO); }
