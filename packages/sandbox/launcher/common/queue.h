/* Bytes that wait for a descriptor to take them, so that init never blocks on a write. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct queue {
  char *bytes;
  size_t sent, length, capacity;
};

/* Returns room for `length` more bytes at the end. The caller adds what it used to `queue->length`. */
char *queue_reserve(struct queue *queue, size_t length);
void queue_add(struct queue *queue, const void *bytes, size_t length);

/* Writes what `put` takes now. Returns 0, or the errno of a failed write, after which the queue is empty. */
int queue_flush(struct queue *queue, int fd, ssize_t (*put)(int fd, const void *bytes, size_t length));

void queue_free(struct queue *queue);

static inline bool queue_is_empty(const struct queue *queue) { return queue->length == 0; }
