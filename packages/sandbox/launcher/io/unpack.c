#include "unpack.h"

#include "../common/fail.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BLOCK_BYTES = 4096, PIECE_BYTES = 64 * BLOCK_BYTES };

/* Three strings that each end with a NUL: "TYPE MODE SECONDS NANOSECONDS OFFSET BYTES", a path and a link's target. */
struct record {
  char type; /* A (f)ile, a (d)irectory, a symbolic (l)ink, a (h)ard link to an earlier file, or the next (b)lob. */
  unsigned mode;
  struct timespec times[2];
  int64_t offset, bytes; /* Of a file's content, in `blob`. */
  const char *path, *target;
};

static int blob = -1;
static uid_t worker, owner;
static bool finds_holes;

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

/* Returns false if the kernel cannot do this, as between two file systems. */
static bool copy_in_kernel(int file, const struct record *record) {
  for (off_t from = record->offset, end = from + record->bytes; from < end;) {
    ssize_t count = copy_file_range(blob, &from, file, NULL, (size_t)(end - from), 0);
    if (count < 0 && (errno == EXDEV || errno == ENOSYS || errno == EOPNOTSUPP || errno == EINVAL)) return false;
    must_move(count, "write a file");
  }
  return true;
}

static void copy_with_holes(int file, const struct record *record) {
  static char piece[PIECE_BYTES];
  static const char ZEROS[BLOCK_BYTES];
  for (int64_t done = 0, length; done < record->bytes; done += length) {
    length = must_move(pread(blob, piece, at_most(record->bytes - done, sizeof piece), record->offset + done), "read a file");
    for (int64_t at = 0; at < length;) {
      int64_t end = at;
      while (end < length && memcmp(piece + end, ZEROS, at_most(length - end, BLOCK_BYTES)) != 0)
        end += (int64_t)at_most(length - end, BLOCK_BYTES);
      while (at < end) at += must_move(pwrite(file, piece + at, (size_t)(end - at), done + at), "write a file");
      at += BLOCK_BYTES;
    }
  }
  must(ftruncate(file, record->bytes), "set a file's size");
}

static void make_file(const struct record *record) {
  int file = must(open(record->path, O_WRONLY | O_CREAT | O_EXCL, 0600), "create a file");
  if (finds_holes || !copy_in_kernel(file, record)) copy_with_holes(file, record);
  must(fchmod(file, record->mode), "set a file's mode");
  must(futimens(file, record->times), "set a file's time");
  must(close(file), "write a file");
}

static void open_next_blob(void) {
  static char *path;
  static size_t size;
  ssize_t length = getdelim(&path, &size, '\0', stdin);
  if (length <= 0 || path[length - 1] != '\0') die("the worker has not sent every blob");
  if (blob >= 0) close(blob);
  /* The cache is closed to the files' owner. */
  must(seteuid(worker), "change to uid %u", worker);
  blob = must(open(path, O_RDONLY), "open a blob");
  must(seteuid(owner), "change to uid %u", owner);
}

/* Nothing is written through a link: each parent is a directory that was made here, and no call replaces an entry. */
static void carry_out(const struct record *record) {
  switch (record->type) {
    case 'b': open_next_blob(); break;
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
  if (count < 2) die("--unpack needs RECORDS share|holes [OWNER]");
  FILE *records = fopen(args[0], "r");
  must(records ? 0 : -1, "open the records");
  finds_holes = strcmp(args[1], "holes") == 0;
  worker = geteuid();
  owner = count > 2 ? (uid_t)strtoul(args[2], NULL, 10) : worker;
  if (count > 2) act_for_owner();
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
