#include "unpack.h"

#include "../common/fail.h"
#include "../common/queue.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BLOCK_BYTES = 4096, PIECE_BYTES = 64 * BLOCK_BYTES };

/* Three strings that each end with a NUL: "TYPE MODE SECONDS NANOSECONDS OFFSET BYTES", a path and a link's target. */
struct record {
  char type; /* A (f)ile, a (d)irectory, a symbolic (l)ink, a (h)ard link to an earlier file, or the (b)lob of the next files. */
  unsigned mode;
  struct timespec times[2];
  int64_t offset, bytes; /* Of a file's content, in `blob`. For a blob, `offset` is its number. */
  const char *path, *target;
};

static int blob = -1;
static uid_t worker, owner;

/* Its strings last until the next call. */
static bool read_record(FILE *records, struct record *record) {
  static char *fields[3];
  static size_t sizes[3];
  for (int at = 0; at < 3; at++) {
    if (getdelim(&fields[at], &sizes[at], '\0', records) > 0) continue;
    if (at > 0 || !feof(records)) die("the records are cut short");
    return false;
  }
  int64_t seconds, nanoseconds;
  if (sscanf(fields[0], "%c %u %" SCNd64 " %" SCNd64 " %" SCNd64 " %" SCNd64, &record->type, &record->mode, &seconds,
          &nanoseconds, &record->offset, &record->bytes) != 6)
    die("the records are damaged");
  record->times[0] = (struct timespec){.tv_nsec = UTIME_OMIT};
  record->times[1] = (struct timespec){.tv_sec = (time_t)seconds, .tv_nsec = (long)nanoseconds};
  record->path = fields[1];
  record->target = fields[2];
  return true;
}

static size_t at_most(int64_t bytes, size_t limit) { return bytes < (int64_t)limit ? (size_t)bytes : limit; }

static ssize_t must_move(ssize_t count, const char *action) {
  if (must(count, "%s", action) == 0) die("a blob is cut short");
  return count;
}

/* Copies the file's bytes from `start` to `end`. They share the blob's blocks where the file system can do that. */
static void copy_range(int file, const struct record *record, off_t start, off_t end) {
  for (off_t from = record->offset + start, to = start; to < end;) {
    ssize_t count = copy_file_range(blob, &from, file, &to, (size_t)(end - to), 0);
    /* As between two file systems. */
    if (count < 0 && (errno == EXDEV || errno == ENOSYS || errno == EOPNOTSUPP || errno == EINVAL)) {
      must(lseek(file, to, SEEK_SET), "write a file");
      to += count = sendfile(file, blob, &from, (size_t)(end - to));
    }
    must_move(count, "write a file");
  }
}

/* Blocks of zeros become holes, or a sparse file's copy would take more of the quota than its original did. */
static void copy_content(int file, const struct record *record) {
  static char piece[PIECE_BYTES];
  static const char ZEROS[BLOCK_BYTES];
  int64_t run_start = 0;
  for (int64_t done = 0, length; done < record->bytes; done += length) {
    length = must_move(pread(blob, piece, at_most(record->bytes - done, sizeof piece), record->offset + done), "read a blob");
    for (int64_t at = 0; at < length; at += BLOCK_BYTES) {
      size_t block = at_most(length - at, BLOCK_BYTES);
      if (memcmp(piece + at, ZEROS, block) != 0) continue;
      copy_range(file, record, run_start, done + at);
      run_start = done + at + (int64_t)block;
    }
  }
  if (run_start < record->bytes) copy_range(file, record, run_start, record->bytes);
  else must(ftruncate(file, record->bytes), "set a file's size");
}

static void make_file(const struct record *record) {
  int file = must(open(record->path, O_WRONLY | O_CREAT | O_EXCL, 0600), "create a file");
  copy_content(file, record);
  must(fchmod(file, record->mode), "set a file's mode");
  must(futimens(file, record->times), "set a file's time");
  must(close(file), "write a file");
}

/* Waits for the worker to send it, if it has not yet. */
static const char *path_of_blob(int64_t number) {
  static struct queue paths;
  while (paths.length / sizeof(char *) <= (size_t)number) {
    char *path = NULL;
    ssize_t length = getdelim(&path, &(size_t){0}, '\0', stdin);
    if (length <= 0 || path[length - 1] != '\0') die("the worker has not sent every blob");
    queue_add(&paths, &path, sizeof path);
  }
  return ((char **)paths.bytes)[number];
}

static void open_blob(const char *path) {
  if (blob >= 0) close(blob);
  /* The cache is closed to the files' owner. */
  must(seteuid(worker), "change to uid %u", worker);
  blob = must(open(path, O_RDONLY), "open a blob");
  must(seteuid(owner), "change to uid %u", owner);
}

/* Nothing is written through a link: each parent is a directory that was made here, and no call replaces an entry. */
static void carry_out(const struct record *record) {
  switch (record->type) {
    case 'b': open_blob(path_of_blob(record->offset)); break;
    case 'f': make_file(record); break;
    case 'd': must(mkdir(record->path, 0700), "create a directory"); break;
    case 'h': must(linkat(AT_FDCWD, record->target, AT_FDCWD, record->path, 0), "create a hard link"); break;
    case 'l':
      must(symlink(record->target, record->path), "create a link");
      must(utimensat(AT_FDCWD, record->path, record->times, AT_SYMLINK_NOFOLLOW), "set a link's time");
      break;
    default: die("the records are damaged");
  }
}

static void finish_directory(const struct record *record) {
  must(chmod(record->path, record->mode), "set a directory's mode");
  must(utimensat(AT_FDCWD, record->path, record->times, 0), "set a directory's time");
}

static void act_for_owner(void) {
  must(chown(".", owner, owner), "give the directory away");
  must(setgroups(0, NULL), "drop groups");
  must(setegid(owner), "change to gid %u", owner);
  must(seteuid(owner), "change to uid %u", owner);
}

void unpack_main(int count, char **args) {
  if (count < 1) die("--unpack needs RECORDS [OWNER]");
  FILE *records = fopen(args[0], "r");
  must(records ? 0 : -1, "open the records");
  worker = geteuid();
  owner = count > 1 ? (uid_t)strtoul(args[1], NULL, 10) : worker;
  if (count > 1) act_for_owner();
  must(chmod(".", 0755), "set the directory's mode");

  struct record record;
  while (read_record(records, &record)) carry_out(&record);
  /* Only now, since a directory may be read-only, and each new entry changes its time. */
  rewind(records);
  while (read_record(records, &record)) {
    if (record.type == 'd') finish_directory(&record);
  }
  _exit(EXIT_SUCCESS);
}
