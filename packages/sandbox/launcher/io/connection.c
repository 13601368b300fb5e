#include "connection.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

/* Loopback answers at once, unless the server's backlog is full. That connection is left to complete by itself. */
enum { ANSWER_MS = 10 };

static int connect_to(const void *address, socklen_t length) {
  int fd = socket(((const struct sockaddr *)address)->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (fd < 0) return -1;
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  int error = connect(fd, address, length) == 0 ? 0 : errno;
  if (error == EINPROGRESS) {
    poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, ANSWER_MS);
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
  }
  if (error == 0) return fd;
  close(fd);
  errno = error;
  return -1;
}

int connection_open(uint16_t port) {
  struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = IN6ADDR_LOOPBACK_INIT};
  int fd = connect_to(&v4, sizeof v4), cause = errno;
  /* A server that was told to listen on localhost may have chosen either. */
  if (fd < 0 && (fd = connect_to(&v6, sizeof v6)) < 0) errno = cause;
  return fd;
}
