#include "network.h"

#include "../common/clock.h"
#include "../common/fail.h"

#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

/* Files that change when a network namespace is used. Only the first line of sockstat is specific to the namespace. */
static const char *const COUNTERS[] = {
    "/proc/self/net/sockstat", "/proc/self/net/dev",           "/proc/self/net/snmp",
    "/proc/self/net/snmp6",    "/proc/self/net/ip6_flowlabel", "/proc/self/net/rt6_stats",
};
enum { SOCKSTAT, COUNTER_COUNT = sizeof COUNTERS / sizeof *COUNTERS, MAX_COUNTERS_BYTES = 32 * 1024, MAX_NETWORKS = 16 };

/* One without a `subject` is unused. */
static struct network {
  char *subject;
  int64_t used_at;
  int namespace, counters[COUNTER_COUNT];
  char *when_new;  /* What the counters said. */
  bool is_checked; /* It has been found untouched since its last job, and so nothing is left that could touch it. */
} networks[MAX_NETWORKS], *current;

static void read_counters(const struct network *network, char text[MAX_COUNTERS_BYTES]) {
  char *end = text;
  for (int counter = 0; counter < COUNTER_COUNT; counter++) {
    char *start = end;
    for (ssize_t count = 1; count > 0 && network->counters[counter] >= 0; end += count) {
      size_t room = (size_t)(text + MAX_COUNTERS_BYTES - 2 - end);
      if (room == 0) die("the network's counters are too long");
      count = must(pread(network->counters[counter], end, room, end - start), "read %s", COUNTERS[counter]);
    }
    *end = '\0';
    if (counter == SOCKSTAT) end = stpcpy(strchrnul(start, '\n'), "\n");
  }
}

/* False if it has a socket or a flow label, or a packet has been sent or refused since it was new. */
static bool is_untouched(const struct network *network) {
  char text[MAX_COUNTERS_BYTES];
  read_counters(network, text);
  return strcmp(text, network->when_new) == 0;
}

static void enter_new(void) {
  must(unshare(CLONE_NEWNET), "create namespaces");
  int fd = must(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), "open a socket");
  struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
  must(ioctl(fd, SIOCSIFFLAGS, &request), "bring loopback up");
  close(fd);
}

/* A container may have made the setting read-only, which costs the job those ports and nothing else. */
static void open_low_ports(void) {
  int fd = open("/proc/sys/net/ipv4/ip_unprivileged_port_start", O_WRONLY | O_CLOEXEC);
  if (fd < 0) return;
  must(write(fd, "0", 1), "open the low ports");
  close(fd);
}

static void forget(struct network *network) {
  if (!network->subject) return;
  close(network->namespace);
  for (int counter = 0; counter < COUNTER_COUNT; counter++) {
    if (network->counters[counter] >= 0) close(network->counters[counter]);
  }
  free(network->subject);
  free(network->when_new);
  network->subject = NULL;
}

static void renew(struct network *network, const char *subject) {
  char *name = must_copy(subject), text[MAX_COUNTERS_BYTES];
  forget(network);
  enter_new();
  network->subject = name;
  network->namespace = must(open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC), "keep a network namespace");
  for (int counter = 0; counter < COUNTER_COUNT; counter++) {
    network->counters[counter] = open(COUNTERS[counter], O_RDONLY | O_CLOEXEC);
    /* A kernel without IPv6 lacks those with a 6 in their name. */
    if (network->counters[counter] < 0 && errno == ENOENT && strchr(COUNTERS[counter], '6')) continue;
    must(network->counters[counter], "open %s", COUNTERS[counter]);
  }
  read_counters(network, text);
  network->when_new = must_copy(text);
}

static struct network *enter_kept(const char *subject) {
  struct network *oldest = networks;
  for (struct network *network = networks; network < networks + MAX_NETWORKS; network++) {
    if (network->subject && strcmp(network->subject, subject) == 0) {
      if (network->is_checked || is_untouched(network)) must(setns(network->namespace, CLONE_NEWNET), "enter a network namespace");
      else renew(network, subject);
      return network;
    }
    if (network->used_at < oldest->used_at) oldest = network;
  }
  renew(oldest, subject);
  return oldest;
}

void network_enter(const struct plan *plan) {
  const struct step *subject = plan_find(plan, OP_SUBJECT);
  current = subject ? enter_kept(subject->args[0]) : NULL;
  if (current) {
    current->used_at = now_us();
    current->is_checked = false;
    return;
  }
  enter_new();
  /* A root job has no capability over its network, and would otherwise be unable to listen on port 80. */
  if (plan_find(plan, OP_BECOME_ROOT)) open_low_ports();
}

void network_check_ahead(void) {
  if (!current || !current->subject) return;
  if (!is_untouched(current)) renew(current, current->subject);
  current->is_checked = true;
}

void network_forget_unused(int64_t since_us) {
  for (struct network *network = networks; network < networks + MAX_NETWORKS; network++) {
    if (network->used_at < since_us) forget(network);
  }
}

void network_forget_all(void) { network_forget_unused(INT64_MAX); }
