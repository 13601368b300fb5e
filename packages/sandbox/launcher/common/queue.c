#include "queue.h"

#include "fail.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* A larger buffer is given back once it is empty, since a session may then be idle for hours. */
enum { MAX_KEPT_BYTES = 256 * 1024 };

char *queue_reserve(struct queue *queue, size_t length) {
  if (queue->length + length >= queue->capacity) {
    queue->capacity = 2 * queue->length + length + 1;
    if (!(queue->bytes = realloc(queue->bytes, queue->capacity))) die("cannot allocate %zu bytes", queue->capacity);
  }
  return queue->bytes + queue->length;
}

void queue_add(struct queue *queue, const void *bytes, size_t length) {
  memcpy(queue_reserve(queue, length), bytes, length);
  queue->length += length;
}

int queue_flush(struct queue *queue, int fd, ssize_t (*put)(int fd, const void *bytes, size_t length)) {
  int error = 0;
  while (!error && queue->sent < queue->length) {
    ssize_t count = put(fd, queue->bytes + queue->sent, queue->length - queue->sent);
    if (count < 0 && errno == EAGAIN) return 0;
    if (count < 0) error = errno;
    else queue->sent += (size_t)count;
  }
  queue->sent = queue->length = 0;
  if (queue->capacity > MAX_KEPT_BYTES) queue_free(queue);
  return error;
}

void queue_free(struct queue *queue) {
  free(queue->bytes);
  *queue = (struct queue){0};
}
