#include "overlay.h"

#include "../common/fail.h"
#include "../common/kernel.h"
#include "../common/paths.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

enum { MAX_LAYERS = 64 };

static int open_layer(const struct step *step, int host_root, const char *target) {
  if (*step->args[1]) return must(open_without_links(host_root, step->args[1]), "open the job's layer");
  must(mount("tmpfs", target, "tmpfs", MS_NOSUID | MS_NODEV, step->args[2]), "mount the job's layer");
  return must(open(target, O_PATH | O_CLOEXEC), "open the job's layer");
}

int overlay_mount(const struct step *step, int host_root, const char *target) {
  int image = must(open_without_links(host_root, step->args[0]), "open the image");
  int layer = open_layer(step, host_root, target);
  if ((mkdirat(layer, "upper", 0755) < 0 && errno != EEXIST) || (mkdirat(layer, "work", 0700) < 0 && errno != EEXIST))
    must(-1, "prepare the job's layer");

  /*
   * Unless it is volatile, an overlay syncs the whole of its layer's disk when the job ends, other jobs' files included.
   * A volatile one leaves this mark, which would make the next mount fail.
   */
  unlinkat(layer, "work/work/incompat/volatile/dirty", 0);
  unlinkat(layer, "work/work/incompat/volatile", AT_REMOVEDIR);

  /* By descriptor, so that no path needs escaping and the job learns none from its list of mounts. */
  char options[512];
  snprintf(options, sizeof options,
      "lowerdir=/proc/self/fd/%d,upperdir=/proc/self/fd/%d/upper,workdir=/proc/self/fd/%d/work,volatile,%s", image, layer,
      layer, step->args[3]);
  must(mount("overlay", target, "overlay", MS_NOSUID | MS_NODEV, options), "mount an overlay on the image");
  close(image);
  if (!*step->args[1]) return layer;
  close(layer);
  return -1;
}

void overlay_mount_layers(const struct plan *plan, const char *target, const char *features, int host_root) {
  int scratch = must(open(target, O_PATH | O_CLOEXEC), "open %s", target);
  must(mkdirat(scratch, "upper", 0755) < 0 ? -1 : mkdirat(scratch, "work", 0700), "prepare %s", target);

  int layers[MAX_LAYERS], count = 0;
  char lower[MAX_LAYERS * 32] = "", options[sizeof lower + 256];
  size_t length = 0;
  each_step(step, plan) {
    if (step->op != OP_LAYER) continue;
    if (count == MAX_LAYERS) die("the plan has too many layers");
    layers[count] = must(open_without_links(host_root, step->args[0]), "open one of the job's inputs");
    length += (size_t)snprintf(lower + length, sizeof lower - length, "%s/proc/self/fd/%d", count ? ":" : "", layers[count]);
    count++;
  }
  snprintf(options, sizeof options, "lowerdir=%s,upperdir=/proc/self/fd/%d/upper,workdir=/proc/self/fd/%d/work,%s", lower,
      scratch, scratch, features);
  must(mount("overlay", target, "overlay", MS_NOSUID | MS_NODEV, options), "mount the job's inputs on %s", target);
  while (count > 0) close(layers[--count]);
  close(scratch);
}
