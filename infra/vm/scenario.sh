# Shared by guest.sh and session.sh.
SLOWDOWN=6
CGROUPS=/sys/fs/cgroup
AS_NOBODY='setpriv --reuid=65534 --regid=65534 --clear-groups'

PATTERN=$(cat /run/suite/pattern)
EVERYTHING=${PATTERN:-.}
# These take a third of the suite's time in an emulator, and have nothing to do with cgroups.
SLOW_CASES='each subject keeps a network|whatever a job does on its network|nothing in a layer writes|PATH does not lead'
SLOW_CASES="$SLOW_CASES|a copy of a template shows|keeps swapping a path|through a link in /proc|a C program can be"
NEARLY_ALL=${PATTERN:-"^(?!.*($SLOW_CASES))"}
# What differs between cgroup v1 and v2.
CGROUP_CASES=${PATTERN:-'limit|memory|CPU|core|cgroup|usage|lease runs out|closing ends|probe|is not root|through the worker'}
# Enough to show that a cgroup was found, limits a job and is removed, and that sockets reach the worker.
ESSENTIALS=${PATTERN:-'past its memory limit|has its limits|through the worker|closing ends|start-up probe'}
# A plain job, and jobs in a session.
STARTS=${PATTERN:-'past its memory limit|jobs run side by side, and each'}

# scenario TITLE LAUNCHER PATTERN COMMAND...
scenario() {
  title=$1 launcher=$2 pattern=$3
  shift 3
  echo "guest: $title"
  "$@" /run/suite/node /run/suite/conformance.mjs "/run/suite/$launcher" v2 $SLOWDOWN "$pattern" && echo "guest: passed: $title"
}
