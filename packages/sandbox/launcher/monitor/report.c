#include "report.h"

#include "../protocol/events.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/wait.h>

static const char *boolean(bool value) { return value ? "true" : "false"; }

/* What a meter has counted while the job ran, or -1 if there is no such meter. */
static int64_t counted(const struct job *job, enum meter meter) {
  int64_t total = cgroup_read(meter);
  return total < 0 ? -1 : total - job->meters_at_start[meter];
}

void report_send(struct job *job, const struct report *report) {
  const char *reason = job->deadlines.reason;
  const struct limits_hit *hit = &report->hit;
  int status = job->wait_status;
  int64_t refused_forks = counted(job, METER_REFUSED_FORKS);

  char json[1024];
  int length = snprintf(json, sizeof json,
      "{\"reason\":\"%s\",\"exitCode\":%d,\"signal\":%d,\"failedStage\":\"%s\",\"errno\":%d,\"wallUs\":%" PRId64
      ",\"cpuUs\":%" PRId64 ",\"peakBytes\":%" PRId64 ",\"oomKills\":%" PRId64 ",\"limitHits\":%" PRId64
      ",\"workspaceBytes\":%" PRId64 ",\"refusedForks\":%" PRId64 ",\"peakThreads\":%" PRId64 ",\"threads\":%" PRId64
      ",\"throttledUs\":%" PRId64 ",\"scratchWasFull\":%s,\"fileIsAtLimit\":%s,\"gotSigxfsz\":%s,\"hadAllFilesOpen\":%s"
      ",\"backgroundKilled\":%d,\"workspaceEntries\":%" PRId64 ",\"sandboxPeakBytes\":%" PRId64 "}",
      reason ? reason : "none", WIFEXITED(status) ? WEXITSTATUS(status) : -1, WIFSIGNALED(status) ? WTERMSIG(status) : 0,
      report->failure.stage ? report->failure.stage : "none", report->failure.error, report->wall_us, report->cpu_us,
      report->peak_bytes, counted(job, METER_OOM_KILLS), counted(job, METER_LIMIT_HITS), report->workspace.bytes, refused_forks,
      refused_forks > 0 ? cgroup_read(METER_PEAK_THREADS) : -1, hit->threads, reason ? counted(job, METER_THROTTLED_US) : -1,
      boolean(hit->scratch_was_full), boolean(hit->file_is_at_limit), boolean(hit->got_sigxfsz), boolean(hit->had_all_files_open),
      report->background_killed, report->workspace.entries,
      job->id == WHOLE_SANDBOX ? report->sandbox_peak_bytes : cgroup_read(METER_PEAK_BYTES));
  relay_drain(&job->relay);
  events_add(EVENT_REPORT, job->id, 0, json, (size_t)length);
  job->state = JOB_REPORTED;
}
