#include "events.h"

#include "../common/fail.h"
#include "../common/queue.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MAX_PIECE_BYTES = 64 * 1024 };

static struct queue unsent;

static void add_header(uint32_t type, uint32_t process, uint32_t request, size_t length) {
  struct header header = header_encode(type, process, request, length);
  queue_add(&unsent, &header, sizeof header);
}

void events_add(uint32_t type, uint32_t process, uint32_t request, const char *body, size_t length) {
  add_header(type, process, request, length);
  queue_add(&unsent, body, length);
}

void events_add_reply(uint32_t request, int error, const char *result, size_t length) {
  uint32_t number = htole32((uint32_t)error);
  add_header(EVENT_REPLY, WHOLE_SANDBOX, request, sizeof number + length);
  queue_add(&unsent, &number, sizeof number);
  if (length > 0) queue_add(&unsent, result, length);
}

ssize_t events_add_from(int fd, uint32_t type, uint32_t process) {
  char *frame = queue_reserve(&unsent, sizeof(struct header) + MAX_PIECE_BYTES);
  ssize_t count = read(fd, frame + sizeof(struct header), MAX_PIECE_BYTES);
  if (count <= 0) return count;
  add_header(type, process, 0, (size_t)count);
  unsent.length += (size_t)count;
  return count;
}

bool events_are_waiting(void) { return !queue_is_empty(&unsent); }

/* A container's stdout may be a pipe. */
static ssize_t write_without_waiting(int fd, const void *bytes, size_t length) {
  ssize_t count = send(fd, bytes, length, MSG_DONTWAIT);
  if (count >= 0 || errno != ENOTSOCK) return count;
  must(fcntl(fd, F_SETFL, O_NONBLOCK), "make stdout non-blocking");
  count = write(fd, bytes, length);
  fcntl(fd, F_SETFL, 0);
  return count;
}

void events_send_some(void) { queue_flush(&unsent, EVENT_FD, write_without_waiting); }

void events_send_all(void) { queue_flush(&unsent, EVENT_FD, write); }

void events_forget(void) { queue_free(&unsent); }
