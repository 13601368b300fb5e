#include "zygote.h"

#include "../common/fail.h"
#include "../isolation/id_maps.h"
#include "../isolation/namespaces.h"
#include "../isolation/network.h"
#include "../isolation/privileges.h"
#include "../isolation/rootfs.h"
#include "children.h"
#include "init.h"

#include <stdlib.h>
#include <unistd.h>

static void run_from_template(const struct plan *plan, int liveness_fd) {
  static bool network_has_served;
  if (network_has_served && (plan_find(plan, OP_NEW_NETWORK) || !network_is_untouched())) network_renew();
  network_has_served = true;

  pid_t init = namespaces_fork(plan, ROLE_TEMPLATE_INIT);
  if (init == 0) {
    network_stop_watching();
    init_main(plan, liveness_fd, ROLE_TEMPLATE_INIT);
  }
  children_await(init, plan);
}

void zygote_main(const struct plan *template, int liveness_fd) {
  id_maps_write_own(template);
  network_renew();
  rootfs_build_template(template);
  privileges_empty_bounding_set();

  struct message message;
  while (message_await(&message, liveness_fd) && message.type != CONTROL_RETIRE) {
    /* Anything else was meant for a sandbox that has ended in the meantime. */
    if (message.type == CONTROL_PREPARE) {
      struct plan plan = plan_parse(&message);
      run_from_template(&plan, liveness_fd);
      plan_free(&plan);
    }
    message_free(&message);
  }
  _exit(EXIT_SUCCESS);
}
