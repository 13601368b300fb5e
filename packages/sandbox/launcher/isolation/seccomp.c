#include "seccomp.h"

#include "../common/fail.h"
#include "../common/kernel.h"
#include "../container/contained.h"

#include <errno.h>
#include <netinet/in.h>
#include <stddef.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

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

#define LOAD(field) {BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(struct seccomp_data, field)}
#define LOAD_HIGH(field) {BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(struct seccomp_data, field) + 4}
#define IF(test, value, then_skip, else_skip) {BPF_JMP | (test) | BPF_K, then_skip, else_skip, value}
#define RETURN(action) {BPF_RET | BPF_K, 0, 0, action}
#define ALLOW RETURN(SECCOMP_RET_ALLOW)
#define FAIL(error) RETURN(SECCOMP_RET_ERRNO | (error))

#define DENY(call) IF(BPF_JEQ, call, 0, 1), FAIL(EPERM)
/* Programs fall back to an older call when they are told that a newer one does not exist. */
#define PRETEND_ABSENT(call) IF(BPF_JEQ, call, 0, 1), FAIL(ENOSYS)
/* The low 32 bits of the first argument, which are all that these calls use. */
#define DENY_IF(call, test, value) IF(BPF_JEQ, call, 0, 4), LOAD(args[0]), IF(test, value, 0, 1), FAIL(EPERM), ALLOW
#define DENY_ON_INIT(call) DENY_IF(call, BPF_JEQ, 1)
#define ALLOW_IF(value) IF(BPF_JEQ, value, 0, 1), ALLOW

static struct sock_filter FILTER[] = {
    LOAD(arch), IF(BPF_JEQ, NATIVE_ARCH, 1, 0), RETURN(SECCOMP_RET_KILL_PROCESS),
    LOAD(nr), IF(BPF_JGT, LAST_REVIEWED_CALL, 0, 1), FAIL(ENOSYS),

    /* Mounts and namespaces. A filter cannot read clone3's flags. */
    DENY(SYS_mount), DENY(SYS_umount2), DENY(SYS_pivot_root), DENY(SYS_chroot), DENY(NR_open_tree), DENY(NR_move_mount),
    DENY(NR_fsopen), DENY(NR_fsconfig), DENY(NR_fsmount), DENY(NR_fspick), DENY(NR_mount_setattr), DENY(SYS_setns),
    DENY_IF(SYS_clone, BPF_JSET, NAMESPACES), DENY_IF(SYS_unshare, BPF_JSET, NAMESPACES | CLONE_NEWTIME),
    PRETEND_ABSENT(NR_clone3),

    /* Parts of the kernel that no namespace divides, or with a long record of escapes. */
    DENY(SYS_keyctl), DENY(SYS_add_key), DENY(SYS_request_key), DENY(SYS_bpf), DENY(SYS_perf_event_open),
    DENY(SYS_userfaultfd), DENY(SYS_open_by_handle_at), DENY(SYS_fanotify_init), DENY(SYS_syslog), DENY(SYS_acct),
    DENY(SYS_quotactl), DENY(NR_quotactl_fd),
    DENY(SYS_swapon), DENY(SYS_swapoff), DENY(SYS_reboot), DENY(SYS_kexec_load), DENY(SYS_kexec_file_load),
    DENY(SYS_init_module), DENY(SYS_finit_module), DENY(SYS_delete_module),
    PRETEND_ABSENT(NR_io_uring_setup), PRETEND_ABSENT(NR_io_uring_enter), PRETEND_ABSENT(NR_io_uring_register),
#ifdef __x86_64__
    DENY(SYS_modify_ldt), DENY(SYS_iopl), DENY(SYS_ioperm), DENY(SYS_uselib),
#endif

    /* Under an ordinary user, init shares the job's uid, which is all that these calls ask for. */
    DENY_ON_INIT(SYS_kill), DENY_ON_INIT(SYS_tkill), DENY_ON_INIT(SYS_tgkill), DENY_ON_INIT(SYS_rt_sigqueueinfo),
    DENY_ON_INIT(SYS_rt_tgsigqueueinfo), DENY_ON_INIT(NR_pidfd_open), DENY_ON_INIT(SYS_prlimit64),

    /*
     * .NET makes a 2 TiB file in memory, for which the limit on a file's size would kill it with SIGXFSZ. It does without
     * that file if the call merely fails.
     */
    IF(BPF_JEQ, SYS_ftruncate, 0, 6), LOAD(args[1]), IF(BPF_JEQ, 0, 0, 3),
    LOAD_HIGH(args[1]), IF(BPF_JEQ, 2ull << 40 >> 32, 0, 1), FAIL(EFBIG), ALLOW,

    /* Sockets: Unix, plain IP, and the netlink that lists addresses. vsock ignores network namespaces. */
    IF(BPF_JEQ, SYS_socket, 2, 0), IF(BPF_JEQ, SYS_socketpair, 1, 0), ALLOW,
    LOAD(args[0]), ALLOW_IF(AF_UNIX),
    IF(BPF_JEQ, AF_NETLINK, 0, 4), LOAD(args[2]), ALLOW_IF(NETLINK_ROUTE), FAIL(EPROTONOSUPPORT),
    IF(BPF_JEQ, AF_INET, 2, 0), IF(BPF_JEQ, AF_INET6, 1, 0), FAIL(EAFNOSUPPORT),
    LOAD(args[2]), ALLOW_IF(0), ALLOW_IF(IPPROTO_TCP), ALLOW_IF(IPPROTO_UDP), FAIL(EPROTONOSUPPORT),
};

/* FS_IOC_RESVSP, FS_IOC_RESVSP64 and FS_IOC_ZERO_RANGE, which no public header has. */
enum { RESERVE = 0x40305828, RESERVE_64 = 0x4030582a, ZERO_RANGE = 0x40305839 };

/* One such call can fill a disk before a quota is next looked at. libc falls back to writing. */
static struct sock_filter NO_PREALLOCATION[] = {
    LOAD(nr), IF(BPF_JEQ, SYS_fallocate, 5, 0), IF(BPF_JEQ, SYS_ioctl, 0, 5),
    LOAD(args[1]), IF(BPF_JEQ, RESERVE, 2, 0), IF(BPF_JEQ, RESERVE_64, 1, 0), IF(BPF_JEQ, ZERO_RANGE, 0, 1),
    FAIL(EOPNOTSUPP), ALLOW,
};

/* An init with no capability can be slowed by its own user, and would then be late for its deadlines. */
static struct sock_filter NO_SLOWING_INIT[] = {
    LOAD(nr), DENY_ON_INIT(SYS_sched_setscheduler), DENY_ON_INIT(SYS_sched_setattr), DENY_ON_INIT(SYS_sched_setparam),
    DENY_ON_INIT(SYS_sched_setaffinity), IF(BPF_JEQ, SYS_setpriority, 0, 5),
    LOAD(args[0]), IF(BPF_JEQ, PRIO_USER, 2, 0), LOAD(args[1]), IF(BPF_JEQ, 1, 0, 1), FAIL(EPERM), ALLOW,
};

/* The limit on resident memory marks a job's processes; see session/members.h. The kernel ignores it, so setting it can too. */
static struct sock_filter KEEP_MARK[] = {
    LOAD(nr), IF(BPF_JEQ, SYS_setrlimit, 0, 2), LOAD(args[0]), IF(BPF_JEQ, RLIMIT_RSS, 7, 8),
    IF(BPF_JEQ, SYS_prlimit64, 0, 7), LOAD(args[1]), IF(BPF_JEQ, RLIMIT_RSS, 0, 5),
    LOAD(args[2]), IF(BPF_JEQ, 0, 0, 2), LOAD_HIGH(args[2]), IF(BPF_JEQ, 0, 1, 0),
    FAIL(0), ALLOW,
};

static void install(struct sock_filter *filter, size_t bytes) {
  struct sock_fprog program = {.len = (unsigned short)(bytes / sizeof *filter), .filter = filter};
  must(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program), "apply the seccomp filter");
}

void seccomp_apply(const struct plan *plan) {
  if (plan_has_quota(plan)) install(NO_PREALLOCATION, sizeof NO_PREALLOCATION);
  if (plan_find(plan, OP_SESSION)) install(KEEP_MARK, sizeof KEEP_MARK);
  if (is_contained) install(NO_SLOWING_INIT, sizeof NO_SLOWING_INIT);
  install(FILTER, sizeof FILTER);
}
