#include "inspect_image.h"

#include "../io/inspect.h"
#include "../protocol/events.h"
#include "../protocol/plan.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static void answer(const struct step *step, uint32_t request) {
  static char piece[256 * 1024];
  static int file = -1;
  if (step->op == OP_INSPECT) return inspect_path(step->args[0], request);
  if (step->op == OP_OPEN) {
    close(file);
    file = open(step->args[0], O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  }
  ssize_t length = read(file, piece, sizeof piece);
  events_add_reply(request, 0, piece, length > 0 ? (size_t)length : 0);
}

void inspect_image_main(void) {
  for (struct message message; message_receive(CONTROL_FD, &message); message_free(&message)) {
    if (message.type != CONTROL_REQUEST) continue;
    struct step step = plan_parse_step(&message);
    answer(&step, message.request);
    events_send_all();
  }
  _exit(EXIT_SUCCESS);
}
