#include "network.h"

#include "../common/fail.h"
#include "../common/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

/* Files that change when a network namespace is used. Only the first line of sockstat is specific to the namespace. */
static struct {
  const char *path;
  bool first_line_only;
  int fd;
  char baseline[8192];
} counters[] = {
    {.path = "/proc/self/net/sockstat", .first_line_only = true, .fd = -1},
    {.path = "/proc/self/net/dev", .fd = -1},
    {.path = "/proc/self/net/snmp", .fd = -1},
    {.path = "/proc/self/net/snmp6", .fd = -1},
    {.path = "/proc/self/net/ip6_flowlabel", .fd = -1},
    {.path = "/proc/self/net/rt6_stats", .fd = -1},
};
enum { COUNTER_COUNT = sizeof counters / sizeof *counters, COUNTER_BYTES = sizeof counters->baseline };

static void read_counter(int counter, char text[COUNTER_BYTES]) {
  size_t length = 0;
  for (ssize_t count = 1; count > 0 && length < COUNTER_BYTES - 1; length += (size_t)count)
    count = must(pread(counters[counter].fd, text + length, COUNTER_BYTES - 1 - length, (off_t)length), "read %s", counters[counter].path);
  text[length] = '\0';
  if (counters[counter].first_line_only) *strchrnul(text, '\n') = '\0';
}

void network_enable_loopback(void) {
  int fd = must(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), "open a socket");
  struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
  must(ioctl(fd, SIOCSIFFLAGS, &request), "bring loopback up");
  close(fd);
}

/* A container may have made the setting read-only, which costs the job those ports and nothing else. */
void network_open_low_ports(void) {
  int fd = open("/proc/sys/net/ipv4/ip_unprivileged_port_start", O_WRONLY | O_CLOEXEC);
  if (fd < 0) return;
  must(write(fd, "0", 1), "open the low ports");
  close(fd);
}

void network_stop_watching(void) {
  for (int counter = 0; counter < COUNTER_COUNT; counter++) {
    if (counters[counter].fd >= 0) close(counters[counter].fd);
    counters[counter].fd = -1;
  }
}

void network_renew(void) {
  network_stop_watching();
  must(unshare(CLONE_NEWNET), "create namespaces");
  network_enable_loopback();
  for (int counter = 0; counter < COUNTER_COUNT; counter++) {
    counters[counter].fd = open(on_host(counters[counter].path), O_RDONLY | O_CLOEXEC);
    /* A kernel without IPv6 lacks those with a 6 in their name. */
    if (counters[counter].fd < 0 && errno == ENOENT && strchr(counters[counter].path, '6')) continue;
    must(counters[counter].fd, "open %s", counters[counter].path);
    read_counter(counter, counters[counter].baseline);
  }
}

bool network_is_untouched(void) {
  for (int counter = 0; counter < COUNTER_COUNT; counter++) {
    char text[COUNTER_BYTES];
    if (counters[counter].fd < 0) continue;
    read_counter(counter, text);
    if (strcmp(text, counters[counter].baseline) != 0) return false;
  }
  return true;
}
