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
struct entry {
  char type; /* A (f)ile, a (d)irectory, a symbolic (l)ink, or a (h)ard link to an earlier file. */
  unsigned mode;
  struct timespec times[2];
  int64_t offset, bytes; /* Of a file's content, in `data`. */
  const char *path, *target;
};

static int data;
static bool finds_holes;

/* Its strings last until the next call. */
static bool read_entry(FILE *entries, struct entry *entry) {
  static char *fields[3];
  static size_t sizes[3];
  for (int at = 0; at < 3; at++) {
    if (getdelim(&fields[at], &sizes[at], '\0', entries) > 0) continue;
    if (at > 0 || !feof(entries)) die("the list of entries is cut short");
    return false;
  }
  int64_t seconds, nanoseconds;
  if (sscanf(fields[0], "%c %u %" SCNd64 " %" SCNd64 " %" SCNd64 " %" SCNd64, &entry->type, &entry->mode, &seconds,
          &nanoseconds, &entry->offset, &entry->bytes) != 6)
    die("the list of entries is damaged");
  entry->times[0] = (struct timespec){.tv_nsec = UTIME_OMIT};
  entry->times[1] = (struct timespec){.tv_sec = (time_t)seconds, .tv_nsec = (long)nanoseconds};
  entry->path = fields[1];
  entry->target = fields[2];
  return true;
}

static size_t at_most(int64_t bytes, size_t limit) { return bytes < (int64_t)limit ? (size_t)bytes : limit; }

static ssize_t must_move(ssize_t count, const char *action) {
  if (must(count, "%s", action) == 0) die("the files' data is cut short");
  return count;
}

/* Returns false if the kernel cannot do this, as between two file systems. */
static bool copy_in_kernel(int file, const struct entry *entry) {
  for (off_t from = entry->offset, end = from + entry->bytes; from < end;) {
    ssize_t count = copy_file_range(data, &from, file, NULL, (size_t)(end - from), 0);
    if (count < 0 && (errno == EXDEV || errno == ENOSYS || errno == EOPNOTSUPP || errno == EINVAL)) return false;
    must_move(count, "write a file");
  }
  return true;
}

static void copy_with_holes(int file, const struct entry *entry) {
  static char piece[PIECE_BYTES];
  static const char ZEROS[BLOCK_BYTES];
  for (int64_t done = 0, length; done < entry->bytes; done += length) {
    length = must_move(pread(data, piece, at_most(entry->bytes - done, sizeof piece), entry->offset + done), "read a file");
    for (int64_t at = 0; at < length;) {
      int64_t end = at;
      while (end < length && memcmp(piece + end, ZEROS, at_most(length - end, BLOCK_BYTES)) != 0)
        end += (int64_t)at_most(length - end, BLOCK_BYTES);
      while (at < end) at += must_move(pwrite(file, piece + at, (size_t)(end - at), done + at), "write a file");
      at += BLOCK_BYTES;
    }
  }
  must(ftruncate(file, entry->bytes), "set a file's size");
}

static void make_file(const struct entry *entry) {
  int file = must(open(entry->path, O_WRONLY | O_CREAT | O_EXCL, 0600), "create a file");
  if (finds_holes || !copy_in_kernel(file, entry)) copy_with_holes(file, entry);
  must(fchmod(file, entry->mode), "set a file's mode");
  must(futimens(file, entry->times), "set a file's time");
  must(close(file), "write a file");
}

/* Nothing is written through a link: each parent is a directory that was made here, and no call replaces an entry. */
static void make_entry(const struct entry *entry) {
  switch (entry->type) {
    case 'f': make_file(entry); break;
    case 'd': must(mkdir(entry->path, 0700), "create a directory"); break;
    case 'h': must(linkat(AT_FDCWD, entry->target, AT_FDCWD, entry->path, 0), "create a hard link"); break;
    case 'l':
      must(symlink(entry->target, entry->path), "create a link");
      must(utimensat(AT_FDCWD, entry->path, entry->times, AT_SYMLINK_NOFOLLOW), "set a link's time");
      break;
    default: die("the list of entries is damaged");
  }
}

static void finish_directory(const struct entry *entry) {
  must(chmod(entry->path, entry->mode), "set a directory's mode");
  must(utimensat(AT_FDCWD, entry->path, entry->times, 0), "set a directory's time");
}

static void become(uid_t owner) {
  must(chown(".", owner, owner), "give the directory away");
  must(setgroups(0, NULL), "drop groups");
  must(setresgid(owner, owner, owner), "change to gid %u", owner);
  must(setresuid(owner, owner, owner), "change to uid %u", owner);
}

void unpack_main(int count, char **args) {
  if (count < 3) die("--unpack needs ENTRIES DATA share|holes [OWNER]");
  FILE *entries = fopen(args[0], "r");
  must(entries ? 0 : -1, "open the list of entries");
  data = must(open(args[1], O_RDONLY), "open the files' data");
  finds_holes = strcmp(args[2], "holes") == 0;
  if (count > 3) become((uid_t)strtoul(args[3], NULL, 10));
  must(chmod(".", 0755), "set the directory's mode");

  struct entry entry;
  while (read_entry(entries, &entry)) make_entry(&entry);
  /* Only now, since a directory may be read-only, and each new entry changes its time. */
  rewind(entries);
  while (read_entry(entries, &entry)) {
    if (entry.type == 'd') finish_directory(&entry);
  }
  _exit(EXIT_SUCCESS);
}
