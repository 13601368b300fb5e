/*
 * The command of every job in the fault run. It leaves one line, which owes nothing to Redis or to any worker.
 * What else is alive is told by locks, which the kernel drops when their holder dies, however it dies.
 *
 *   mark DIRECTORY NUMBER SUBJECT MS     only a job's first run lasts for MS
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

enum { MUTEX = 0, SLOTS = 100, FLEET = SLOTS, SUBJECTS = 1000, WORKERS = 10000, JOBS = 10000000 };

static int locks;

static int lock(int command, short type, long byte) {
  struct flock range = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
  return fcntl(locks, command, &range) == 0;
}

/* Nobody else is sitting down, so every slot that is passed over was taken at one and the same time. */
static int take_slot(long row) {
  int slot = 0;
  while (!lock(F_SETLK, F_WRLCK, row + slot)) slot++;
  return slot + 1;
}

/* Each worker gives its jobs a uid of its own. Root inside stands for that uid. */
static long uid_of_job(void) {
  long uid = getuid();
  FILE *map = uid == 0 ? fopen("/proc/self/uid_map", "r") : NULL;
  if (map && fscanf(map, "%*d %ld", &uid) != 1) exit(5);
  return uid;
}

int main(int count, char **arguments) {
  if (count != 5 || chdir(arguments[1]) != 0) return 2;
  long number = atol(arguments[2]), subject = atol(arguments[3]), worker = uid_of_job() % 1000;
  locks = open("locks", O_RDWR);
  int marks = open("marks", O_WRONLY | O_APPEND), seen = open("seen", O_RDWR);
  if (locks < 0 || marks < 0 || seen < 0 || !lock(F_SETLKW, F_WRLCK, MUTEX)) return 3;

  int alone = lock(F_SETLK, F_WRLCK, JOBS + number);
  int in_fleet = take_slot(FLEET), of_subject = take_slot(SUBJECTS + subject * SLOTS), on_worker = take_slot(WORKERS + worker * SLOTS);
  char ran_before = 0;
  if (pread(seen, &ran_before, 1, number) < 0 || pwrite(seen, "1", 1, number) != 1) return 4;
  struct timeval now;
  gettimeofday(&now, NULL);
  dprintf(marks, "{\"number\":%ld,\"worker\":%ld,\"time\":%ld,\"alone\":%d,\"fleet\":%d,\"subject\":%d,\"slots\":%d}\n",
          number, worker, now.tv_sec * 1000 + now.tv_usec / 1000, alone, in_fleet, of_subject, on_worker);
  lock(F_SETLK, F_UNLCK, MUTEX);

  if (!ran_before) usleep(atoi(arguments[4]) * 1000);
  printf("%ld", number);
  return 0;
}
