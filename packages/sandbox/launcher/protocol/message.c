#include "message.h"

#include "../common/fail.h"

#include <endian.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_MESSAGE_BYTES = 8 << 20 };

static struct {
  struct header header;
  char *body;
  size_t received;
} partial;

bool write_all(int fd, const char *bytes, size_t length) {
  while (length > 0) {
    ssize_t count = write(fd, bytes, length);
    if (count < 0) return false;
    bytes += count;
    length -= (size_t)count;
  }
  return true;
}

struct header header_encode(uint32_t type, uint32_t process, uint32_t request, size_t length) {
  return (struct header){htole32(type), htole32(process), htole32(request), htole32((uint32_t)length)};
}

enum arrival message_read_some(int fd, struct message *message) {
  const struct header *header = &partial.header;
  char *into = partial.body ? partial.body : (char *)&partial.header;
  size_t wanted = partial.body ? le32toh(header->length) : sizeof *header;
  ssize_t count = read(fd, into + partial.received, wanted - partial.received);
  if (count <= 0) {
    message_forget_partial();
    return ARRIVAL_CLOSED;
  }
  if ((partial.received += (size_t)count) < wanted) return ARRIVAL_PARTIAL;

  uint32_t length = le32toh(header->length);
  partial.received = 0;
  if (!partial.body) {
    if (length > MAX_MESSAGE_BYTES) die("a message of %u bytes is too long", length);
    partial.body = must_allocate(length + 1);
    if (length > 0) return ARRIVAL_PARTIAL;
  }
  *message = (struct message){le32toh(header->type), le32toh(header->process), le32toh(header->request), length, partial.body};
  partial.body = NULL;
  return ARRIVAL_WHOLE;
}

bool message_is_partly_read(void) { return partial.body || partial.received > 0; }

void message_forget_partial(void) {
  free(partial.body);
  partial.body = NULL;
  partial.received = 0;
}

bool message_receive(int fd, struct message *message) {
  enum arrival arrival;
  while ((arrival = message_read_some(fd, message)) == ARRIVAL_PARTIAL) continue;
  return arrival == ARRIVAL_WHOLE;
}

bool message_await(struct message *message, int liveness_fd) {
  struct pollfd slots[] = {{.fd = CONTROL_FD, .events = POLLIN}, {.fd = liveness_fd, .events = POLLIN}};
  must(poll(slots, 2, -1), "wait for the worker");
  return !slots[1].revents && message_receive(CONTROL_FD, message);
}

void message_append(struct queue *queue, const struct message *message) {
  struct header header = header_encode(message->type, message->process, message->request, message->length);
  queue_add(queue, &header, sizeof header);
  queue_add(queue, message->body, message->length);
}

void message_free(struct message *message) { free(message->body); }
