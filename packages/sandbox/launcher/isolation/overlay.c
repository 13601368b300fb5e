#include "overlay.h"

#include "../common/fail.h"
#include "../common/kernel.h"
#include "host.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

enum { MAX_LAYERS = 65, MAX_LOWER_BYTES = MAX_LAYERS * 32 };

/* Every root has this directory, and nothing uses it while the layers are stacked on it. */
#define STAGE "/dev"

static int open_tmpfs(const char *target) { return must(open(target, O_PATH | O_CLOEXEC), "open the job's layer"); }

/* An overlay takes only directories of its own mount namespace. It keeps them when they are detached again. */
static int stage(const char *host_path) {
  int copy = host_copy_mount(host_path, AT_RECURSIVE);
  must(syscall(NR_move_mount, copy, "", AT_FDCWD, STAGE, MOVE_MOUNT_F_EMPTY_PATH), "mount a layer");
  return copy;
}

static void unstage(int staged) {
  must(syscall(SYS_umount2, STAGE, MNT_DETACH), "detach a layer");
  close(staged);
}

/* It would make the next mount fail, and it lies in directories that not even their owner may empty. */
static void remove_volatile_mark(int layer, const char *work) {
  static const char *const PARTS[] = {"/volatile/dirty", "/volatile", ""};
  for (int at = 0; at < 3; at++) {
    char path[96];
    snprintf(path, sizeof path, "%s/work/incompat%s", work, PARTS[at]);
    unlinkat(layer, path, at == 0 ? 0 : AT_REMOVEDIR);
  }
}

/*
 * The overlay's changes go to NAMEupper in `layer`. Everything is given by descriptor, so that no path needs escaping and
 * the job learns none from its list of mounts.
 */
static int mount_overlay(const char *target, const char *lower, int layer, bool is_on_disk, const char *name, const char *features) {
  char upper[32], work[32], options[MAX_LOWER_BYTES + 256];
  snprintf(upper, sizeof upper, "%supper", name);
  snprintf(work, sizeof work, "%swork", name);
  if ((mkdirat(layer, upper, 0755) < 0 && errno != EEXIST) || (mkdirat(layer, work, 0700) < 0 && errno != EEXIST)) return -1;
  /* Unless it is volatile, an overlay syncs the whole of its layer's disk when the job ends, other jobs' files included. */
  snprintf(options, sizeof options, "lowerdir=%s,upperdir=/proc/self/fd/%d/%s,workdir=/proc/self/fd/%d/%s,%s%s", lower, layer, upper,
      layer, work, is_on_disk ? "volatile," : "", features);
  if (mount("overlay", target, "overlay", MS_NOSUID | MS_NODEV, options) < 0) return -1;
  if (is_on_disk) remove_volatile_mark(layer, work);
  return 0;
}

int overlay_mount(const struct step *step, const char *target) {
  int image = host_open(step->args[0]);
  if (!*step->args[1]) must(mount("tmpfs", target, "tmpfs", MS_NOSUID | MS_NODEV, step->args[2]), "mount the job's layer");
  int layer = *step->args[1] ? host_open(step->args[1]) : open_tmpfs(target);

  /* A layer that lasts has the mark still if an earlier version mounted it, or if its launcher was killed. */
  remove_volatile_mark(layer, "work");

  char lower[32];
  snprintf(lower, sizeof lower, "/proc/self/fd/%d", image);
  must(mount_overlay(target, lower, layer, *step->args[1], "", step->args[3]), "mount an overlay on the image");
  close(image);
  if (!*step->args[1]) return layer;
  close(layer);
  return -1;
}

void overlay_mount_layers(const struct plan *plan, const struct step *layered) {
  int inputs[MAX_LAYERS], count = 0;
  char lower[MAX_LOWER_BYTES] = "";
  size_t length = 0;
  each_step(step, plan) {
    if (step->op != OP_LAYER) continue;
    if (count == MAX_LAYERS) die("the plan has too many layers");
    inputs[count] = stage(step->args[0]);
    length += (size_t)snprintf(lower + length, sizeof lower - length, "%s/proc/self/fd/%d", count ? ":" : "", inputs[count]);
    count++;
  }
  const char *target = layered->args[0];
  int layer = *layered->args[1] ? stage(layered->args[1]) : open_tmpfs(target);
  must(mount_overlay(target, lower, layer, *layered->args[1], "inputs-", layered->args[2]), "mount the job's inputs on %s", target);
  if (*layered->args[1]) unstage(layer);
  else close(layer);
  while (count > 0) unstage(inputs[--count]);
}
