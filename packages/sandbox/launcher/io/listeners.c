#include "listeners.h"

#include "../common/fail.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

/* Node's child-process channel, the one way that it has to receive a descriptor. */
enum { HANDLE_FD = 3, BACKLOG = 128, MAX_UNANSWERED = 4 };

struct held {
  int fd;
  const char *type;
  uint64_t id;
};

static struct queue held;
static int unanswered;

/* Readable once a connection or a datagram waits on any of them. -1 if there are none, or that has happened. */
static int first_use = -1;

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

/* `type` is what Node is to make of it. */
static void hold(int fd, const char *type, const struct step *step) {
  if (fd < 0) return;
  queue_add(&held, &(struct held){fd, type, step_number(step, 0)}, sizeof(struct held));
  if (step->op == OP_UNBOUND_SOCKET) return;
  if (first_use < 0) first_use = must(epoll_create1(EPOLL_CLOEXEC), "watch the listeners");
  must(epoll_ctl(first_use, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}), "watch the listeners");
}

static void send_socket(const struct held *socket) {
  char line[128];
  int length = snprintf(line, sizeof line, "{\"cmd\":\"NODE_HANDLE\",\"type\":\"%s\",\"dgramType\":\"udp4\",\"msg\":%lu}\n",
                        socket->type, (unsigned long)socket->id);
  union {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof socket->fd)];
  } control;
  memset(&control, 0, sizeof control);
  control.header = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof socket->fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  memcpy(CMSG_DATA(&control.header), &socket->fd, sizeof socket->fd);
  struct iovec body = {line, (size_t)length};
  struct msghdr message = {.msg_iov = &body, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
  must(sendmsg(HANDLE_FD, &message, 0), "send a socket to the worker");
  close(socket->fd);
  unanswered++;
}

/* False if the worker refused the socket, or has gone. */
static bool await_receipt(void) {
  static const char TAKEN[] = "{\"cmd\":\"NODE_HANDLE_ACK\"}\n";
  char reply[sizeof TAKEN] = {0};
  unanswered--;
  if (recv(HANDLE_FD, reply, sizeof reply - 1, MSG_WAITALL) <= 0) return false;
  if (strcmp(reply, TAKEN) == 0) return true;
  /* A refusal says NACK, and so is one byte longer. */
  recv(HANDLE_FD, reply, 1, MSG_DONTWAIT);
  return false;
}

void listeners_open(const struct plan *plan) {
  each_step(step, plan) {
    switch (step->op) {
      case OP_LISTEN: hold(listener_open(step->args[1], (uint16_t)step_number(step, 2)), "net.Server", step); break;
      case OP_LISTEN_UDP: hold(open_udp(step->args[1], (uint16_t)step_number(step, 2)), "dgram.Socket", step); break;
      case OP_UNBOUND_SOCKET: hold(must(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "open a socket"), "net.Native", step); break;
      default: break;
    }
  }
  /* A session would have much more to lose by a failure later on. */
  if (first_use < 0 || !plan_find(plan, OP_SESSION)) return;
  do listeners_hand_over();
  while (unanswered > 0);
}

struct pollfd listeners_arm(void) { return (struct pollfd){.fd = unanswered > 0 ? HANDLE_FD : first_use, .events = POLLIN}; }

void listeners_hand_over(void) {
  if (unanswered == 0) close(first_use);
  else if (!await_receipt()) die("the worker did not take a socket; it may have too many files open");
  first_use = -1;
  /* Descriptors on their way count against a limit that all the user's processes share. */
  for (; held.sent < held.length && unanswered < MAX_UNANSWERED; held.sent += sizeof(struct held))
    send_socket((const struct held *)(held.bytes + held.sent));
}

void listeners_finish(void) {
  while (unanswered > 0) await_receipt();
}
