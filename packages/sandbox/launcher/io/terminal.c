#include "terminal.h"

#include "../common/fail.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

int terminal_open(const struct step *size, int ends[2]) {
  char name[32];
  /* Not /dev/ptmx, which is a link that a root job could replace. */
  if ((ends[0] = open("/dev/pts/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC)) < 0) return -1;
  if (unlockpt(ends[0]) < 0 || ptsname_r(ends[0], name, sizeof name) != 0) return -1;
  if ((ends[1] = open(name, O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0) return -1;
  terminal_resize(ends[0], size);

  /* Without this, Backspace would remove one byte of a character. */
  struct termios modes;
  if (tcgetattr(ends[1], &modes) < 0) return -1;
  modes.c_iflag |= IUTF8;
  return tcsetattr(ends[1], TCSANOW, &modes);
}

void terminal_resize(int master, const struct step *size) {
  struct winsize window = {.ws_col = (unsigned short)step_number(size, 0), .ws_row = (unsigned short)step_number(size, 1)};
  ioctl(master, TIOCSWINSZ, &window);
}

void terminal_take(int fd) {
  must(ioctl(fd, TIOCSCTTY, 0), "take the terminal");
  for (int stream = 0; stream < 3; stream++) must(dup2(fd, stream), "use the terminal");
}
