#include "listeners.h"

#include "../common/fail.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

/* Node's child-process channel, the one way that it has to receive a descriptor. */
enum { HANDLE_FD = 3, BACKLOG = 128, MAX_UNANSWERED = 4 };

static int listen_at(const void *address, socklen_t length, const char *name) {
  int fd = must(socket(((const struct sockaddr *)address)->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0), "open a socket");
  must(bind(fd, address, length), "bind %s", name);
  must(listen(fd, BACKLOG), "listen on %s", name);
  return fd;
}

int listener_open(const char *address, uint16_t port) {
  struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(port)};
  struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
  struct sockaddr_un path = {.sun_family = AF_UNIX};
  if (inet_pton(AF_INET, address, &v4.sin_addr) == 1) return listen_at(&v4, sizeof v4, address);
  if (inet_pton(AF_INET6, address, &v6.sin6_addr) == 1) return listen_at(&v6, sizeof v6, address);
  if (strlen(address) >= sizeof path.sun_path) die("the socket path %s is too long", address);
  strcpy(path.sun_path, address);
  int fd = listen_at(&path, sizeof path, address);
  must(chmod(address, 0666), "open %s to the job", address);
  return fd;
}

/* A worker that may not bind a low port runs its jobs without what would listen there. */
static int open_udp(const char *address, uint16_t port) {
  struct sockaddr_in place = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = inet_addr(address)};
  int fd = must(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "open a socket");
  if (bind(fd, (struct sockaddr *)&place, sizeof place) == 0) return fd;
  if (errno != EACCES) must(-1, "bind %s", address);
  close(fd);
  return -1;
}

/* `type` is what Node is to make of it. Returns how many were sent. */
static int send_socket(int fd, const char *type, const struct step *step) {
  if (fd < 0) return 0;
  char line[128];
  int length = snprintf(line, sizeof line, "{\"cmd\":\"NODE_HANDLE\",\"type\":\"%s\",\"dgramType\":\"udp4\",\"msg\":%lu}\n",
                        type, (unsigned long)step_number(step, 0));
  union {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof fd)];
  } control;
  memset(&control, 0, sizeof control);
  control.header = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
  struct iovec body = {line, (size_t)length};
  struct msghdr message = {.msg_iov = &body, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
  must(sendmsg(HANDLE_FD, &message, 0), "send a socket to the worker");
  close(fd);
  return 1;
}

static void await_receipt(void) {
  static const char TAKEN[] = "{\"cmd\":\"NODE_HANDLE_ACK\"}\n";
  char reply[sizeof TAKEN] = {0};
  must(recv(HANDLE_FD, reply, sizeof reply - 1, MSG_WAITALL), "hear from the worker");
  if (strcmp(reply, TAKEN) != 0) die("the worker did not take a socket; it may have too many files open");
}

static int hand_over(const struct step *step) {
  switch (step->op) {
    case OP_LISTEN: return send_socket(listener_open(step->args[1], (uint16_t)step_number(step, 2)), "net.Server", step);
    case OP_LISTEN_UDP: return send_socket(open_udp(step->args[1], (uint16_t)step_number(step, 2)), "dgram.Socket", step);
    case OP_UNBOUND_SOCKET: return send_socket(must(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "open a socket"), "net.Native", step);
    default: return 0;
  }
}

void listeners_hand_over(const struct plan *plan) {
  int unanswered = 0;
  each_step(step, plan) {
    unanswered += hand_over(step);
    /* Descriptors on their way count against a limit that all the user's processes share. */
    for (; unanswered > MAX_UNANSWERED; unanswered--) await_receipt();
  }
  while (unanswered-- > 0) await_receipt();
}
