#include "seccomp.h"

#include "../container/contained.h"
#include "call_filter.h"

#include <errno.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/resource.h>

#if defined(__x86_64__)
#define NATIVE_ARCH AUDIT_ARCH_X86_64
#elif defined(__aarch64__) && !defined(__AARCH64EB__)
#define NATIVE_ARCH AUDIT_ARCH_AARCH64
#else
#error "the seccomp filter knows x86-64 and little-endian arm64 only"
#endif

/* futex_requeue. Later calls, and the x32 ABI far above them, look absent until they are reviewed. */
#define LAST_REVIEWED_CALL 456

#define NAMESPACES \
  (CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET)

/* FS_IOC_RESVSP, FS_IOC_RESVSP64 and FS_IOC_ZERO_RANGE, which no public header has. */
enum { RESERVE = 0x40305828, RESERVE_64 = 0x4030582a, ZERO_RANGE = 0x40305839 };

/* The low 32 bits of the first argument, which are all that these calls use. */
#define DENY_IF(test, value) LOAD(args[0]), IF(test, value, 0, 1), FAIL(EPERM), ALLOW
#define ALLOW_IF(value) IF(BPF_JEQ, value, 0, 1), ALLOW

static const struct check EVERY_CALL = CHECK(
    LOAD(arch), IF(BPF_JEQ, NATIVE_ARCH, 1, 0), RETURN(SECCOMP_RET_KILL_PROCESS),
    LOAD(nr), IF(BPF_JGT, LAST_REVIEWED_CALL, 0, 1), FAIL(ENOSYS));

static const struct check DENIED = CHECK(FAIL(EPERM));
/* Programs fall back to an older call when they are told that a newer one does not exist. */
static const struct check ABSENT = CHECK(FAIL(ENOSYS));
static const struct check NOT_ON_INIT = CHECK(DENY_IF(BPF_JEQ, 1));
static const struct check CLONE = CHECK(DENY_IF(BPF_JSET, NAMESPACES));
static const struct check UNSHARE = CHECK(DENY_IF(BPF_JSET, NAMESPACES | CLONE_NEWTIME));

/*
 * .NET makes a 2 TiB file in memory, for which the limit on a file's size would kill it with SIGXFSZ. It does without
 * that file if the call merely fails.
 */
static const struct check TRUNCATE = CHECK(
    LOAD(args[1]), IF(BPF_JEQ, 0, 0, 3), LOAD_HIGH(args[1]), IF(BPF_JEQ, 2ull << 40 >> 32, 0, 1), FAIL(EFBIG), ALLOW);

/* Unix, plain IP, and the netlink that lists addresses. vsock ignores network namespaces. */
static const struct check SOCKET = CHECK(
    LOAD(args[0]), ALLOW_IF(AF_UNIX),
    IF(BPF_JEQ, AF_NETLINK, 0, 4), LOAD(args[2]), ALLOW_IF(NETLINK_ROUTE), FAIL(EPROTONOSUPPORT),
    IF(BPF_JEQ, AF_INET, 2, 0), IF(BPF_JEQ, AF_INET6, 1, 0), FAIL(EAFNOSUPPORT),
    LOAD(args[2]), ALLOW_IF(0), ALLOW_IF(IPPROTO_TCP), ALLOW_IF(IPPROTO_UDP), FAIL(EPROTONOSUPPORT));

static const struct rule ALWAYS[] = {
    /* Mounts and namespaces. A filter cannot read clone3's flags. */
    {SYS_mount, &DENIED}, {SYS_umount2, &DENIED}, {SYS_pivot_root, &DENIED}, {SYS_chroot, &DENIED},
    {NR_open_tree, &DENIED}, {NR_move_mount, &DENIED}, {NR_fsopen, &DENIED}, {NR_fsconfig, &DENIED},
    {NR_fsmount, &DENIED}, {NR_fspick, &DENIED}, {NR_mount_setattr, &DENIED}, {SYS_setns, &DENIED},
    {SYS_clone, &CLONE}, {SYS_unshare, &UNSHARE}, {NR_clone3, &ABSENT},

    /* Parts of the kernel that no namespace divides, or with a long record of escapes. */
    {SYS_keyctl, &DENIED}, {SYS_add_key, &DENIED}, {SYS_request_key, &DENIED}, {SYS_bpf, &DENIED},
    {SYS_perf_event_open, &DENIED}, {SYS_userfaultfd, &DENIED}, {SYS_open_by_handle_at, &DENIED},
    {SYS_fanotify_init, &DENIED}, {SYS_syslog, &DENIED}, {SYS_acct, &DENIED}, {SYS_quotactl, &DENIED},
    {NR_quotactl_fd, &DENIED}, {SYS_swapon, &DENIED}, {SYS_swapoff, &DENIED}, {SYS_reboot, &DENIED},
    {SYS_kexec_load, &DENIED}, {SYS_kexec_file_load, &DENIED},
    {SYS_init_module, &DENIED}, {SYS_finit_module, &DENIED}, {SYS_delete_module, &DENIED},
    {NR_io_uring_setup, &ABSENT}, {NR_io_uring_enter, &ABSENT}, {NR_io_uring_register, &ABSENT},
#ifdef __x86_64__
    {SYS_modify_ldt, &DENIED}, {SYS_iopl, &DENIED}, {SYS_ioperm, &DENIED}, {SYS_uselib, &DENIED},
#endif

    /* Under an ordinary user, init shares the job's uid, which is all that these calls ask for. */
    {SYS_kill, &NOT_ON_INIT}, {SYS_tkill, &NOT_ON_INIT}, {SYS_tgkill, &NOT_ON_INIT}, {SYS_rt_sigqueueinfo, &NOT_ON_INIT},
    {SYS_rt_tgsigqueueinfo, &NOT_ON_INIT}, {NR_pidfd_open, &NOT_ON_INIT}, {SYS_prlimit64, &NOT_ON_INIT},

    {SYS_ftruncate, &TRUNCATE}, {SYS_socket, &SOCKET}, {SYS_socketpair, &SOCKET},
};

/* One such call can fill a disk before a quota is next looked at. libc falls back to writing. */
static const struct check UNSUPPORTED = CHECK(FAIL(EOPNOTSUPP));
static const struct check NO_RESERVING = CHECK(
    LOAD(args[1]), IF(BPF_JEQ, RESERVE, 2, 0), IF(BPF_JEQ, RESERVE_64, 1, 0), IF(BPF_JEQ, ZERO_RANGE, 0, 1),
    FAIL(EOPNOTSUPP), ALLOW);
static const struct rule NO_PREALLOCATION[] = {{SYS_fallocate, &UNSUPPORTED}, {SYS_ioctl, &NO_RESERVING}};

/* An init with no capability can be slowed by its own user, and would then be late for its deadlines. */
static const struct check PRIORITY = CHECK(
    LOAD(args[0]), IF(BPF_JEQ, PRIO_USER, 2, 0), LOAD(args[1]), IF(BPF_JEQ, 1, 0, 1), FAIL(EPERM), ALLOW);
static const struct rule NO_SLOWING_INIT[] = {
    {SYS_sched_setscheduler, &NOT_ON_INIT}, {SYS_sched_setattr, &NOT_ON_INIT}, {SYS_sched_setparam, &NOT_ON_INIT},
    {SYS_sched_setaffinity, &NOT_ON_INIT}, {SYS_setpriority, &PRIORITY},
};

/* The limit on resident memory marks a job's processes; see session/members.h. The kernel ignores it, so setting it can too. */
static const struct check SETRLIMIT = CHECK(LOAD(args[0]), IF(BPF_JEQ, RLIMIT_RSS, 0, 1), FAIL(0), ALLOW);
static const struct check PRLIMIT = CHECK(
    LOAD(args[1]), IF(BPF_JEQ, RLIMIT_RSS, 0, 5),
    LOAD(args[2]), IF(BPF_JEQ, 0, 0, 2), LOAD_HIGH(args[2]), IF(BPF_JEQ, 0, 1, 0), FAIL(0), ALLOW);
static struct rule KEEP_MARK[] = {{SYS_setrlimit, &SETRLIMIT}, {SYS_prlimit64, &PRLIMIT}};

#define COUNT(rules) (sizeof(rules) / sizeof(struct rule))
#define ADD(more) (memcpy(rules + count, more, sizeof more), count += COUNT(more))

void seccomp_apply(const struct plan *plan) {
  /* A filter of its own, since prlimit64 has another rule too. Where both refuse, the later filter's error counts. */
  if (plan_find(plan, OP_SESSION)) call_filter_install(&EVERY_CALL, KEEP_MARK, COUNT(KEEP_MARK));

  struct rule rules[COUNT(ALWAYS) + COUNT(NO_PREALLOCATION) + COUNT(NO_SLOWING_INIT)];
  size_t count = 0;
  ADD(ALWAYS);
  if (plan_has_quota(plan)) ADD(NO_PREALLOCATION);
  if (is_contained) ADD(NO_SLOWING_INIT);
  call_filter_install(&EVERY_CALL, rules, count);
}
