/*
 * The parts of Linux's interface that a C library may not declare. The launcher includes no <linux/...> header: musl
 * comes without them, and a distribution's can be older than the kernel that runs. The kernel never changes these values.
 */
#pragma once
#include <fcntl.h>
#include <sched.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The system calls since Linux 5.1, which have the same numbers on x86-64 and arm64. Older ones are SYS_name. */
enum {
  NR_io_uring_setup = 425, NR_io_uring_enter = 426, NR_io_uring_register = 427,
  NR_open_tree = 428, NR_move_mount = 429, NR_fsopen = 430, NR_fsconfig = 431, NR_fsmount = 432, NR_fspick = 433,
  NR_pidfd_open = 434, NR_clone3 = 435, NR_close_range = 436, NR_openat2 = 437, NR_mount_setattr = 442, NR_quotactl_fd = 443,
  NR_landlock_create_ruleset = 444, NR_landlock_add_rule = 445, NR_landlock_restrict_self = 446,
};

/* Newer C libraries have these in the headers above. */
#ifndef AT_RECURSIVE
#define AT_RECURSIVE 0x8000
#endif
#ifndef CLONE_NEWTIME
#define CLONE_NEWTIME 0x80
#endif
#ifndef CLOSE_RANGE_CLOEXEC
#define CLOSE_RANGE_CLOEXEC 4
#endif
#ifndef RESOLVE_BENEATH
enum { RESOLVE_NO_SYMLINKS = 0x4, RESOLVE_BENEATH = 0x8, RESOLVE_IN_ROOT = 0x10 };
struct open_how {
  uint64_t flags, mode, resolve;
};
#endif

#ifndef CLONE_INTO_CGROUP
#define CLONE_INTO_CGROUP (1ULL << 33)
#endif
struct clone_args {
  uint64_t flags, pidfd, child_tid, parent_tid, exit_signal, stack, stack_size, tls, set_tid, set_tid_size, cgroup;
};

/* Mounts. <sys/mount.h> declares more of these in each version of glibc, so it cannot be included beside this file. */
#define mount(source, target, type, flags, data) syscall(SYS_mount, source, target, type, (long)(flags), data)
enum { MS_RDONLY = 1, MS_NOSUID = 2, MS_NODEV = 4, MS_NOEXEC = 8, MS_BIND = 0x1000, MS_REC = 0x4000, MS_PRIVATE = 0x40000 };
enum { MOUNT_ATTR_RDONLY = 1, MOUNT_ATTR_NOSUID = 2, MOUNT_ATTR_NODEV = 4, MOUNT_ATTR_NOEXEC = 8 };
enum { OPEN_TREE_CLONE = 1, OPEN_TREE_CLOEXEC = O_CLOEXEC, MOVE_MOUNT_F_EMPTY_PATH = 0x4, MOVE_MOUNT_T_EMPTY_PATH = 0x40 };
enum { MNT_DETACH = 2, FSOPEN_CLOEXEC = 1, FSMOUNT_CLOEXEC = 1, FSCONFIG_SET_STRING = 1, FSCONFIG_CMD_CREATE = 6 };
struct mount_attr {
  uint64_t attr_set, attr_clr, propagation, userns_fd;
};

/* Capabilities */
enum { CAP_CHOWN = 0, CAP_DAC_OVERRIDE = 1, CAP_FOWNER = 3, CAP_FSETID = 4, CAP_KILL = 5, CAP_SETGID = 6, CAP_SETUID = 7 };
enum { CAP_SETPCAP = 8, CAP_SYS_PTRACE = 19, CAP_SYS_ADMIN = 21, CAP_SETFCAP = 31, _LINUX_CAPABILITY_VERSION_3 = 0x20080522 };
struct __user_cap_header_struct {
  uint32_t version;
  int pid;
};
struct __user_cap_data_struct {
  uint32_t effective, permitted, inheritable;
};

/* Landlock */
enum { LANDLOCK_CREATE_RULESET_VERSION = 1, LANDLOCK_RULE_PATH_BENEATH = 1 };
enum { LANDLOCK_ACCESS_FS_REMOVE_DIR = 0x10, LANDLOCK_ACCESS_FS_REMOVE_FILE = 0x20, LANDLOCK_ACCESS_FS_REFER = 0x2000 };
struct landlock_ruleset_attr {
  uint64_t handled_access_fs;
};
struct __attribute__((packed)) landlock_path_beneath_attr {
  uint64_t allowed_access;
  int32_t parent_fd;
};

/* Seccomp, and the classic BPF that its filters are written in */
enum { SECCOMP_SET_MODE_FILTER = 1, NETLINK_ROUTE = 0 };
enum { BPF_LD = 0, BPF_JMP = 5, BPF_RET = 6, BPF_W = 0, BPF_K = 0, BPF_ABS = 0x20, BPF_JEQ = 0x10, BPF_JGT = 0x20, BPF_JSET = 0x40 };
#define SECCOMP_RET_KILL_PROCESS 0x80000000u
#define SECCOMP_RET_ERRNO 0x00050000u
#define SECCOMP_RET_ALLOW 0x7fff0000u
#define AUDIT_ARCH_X86_64 0xc000003eu
#define AUDIT_ARCH_AARCH64 0xc00000b7u
struct seccomp_data {
  int nr;
  uint32_t arch;
  uint64_t instruction_pointer, args[6];
};
struct sock_filter {
  uint16_t code;
  uint8_t jt, jf;
  uint32_t k;
};
struct sock_fprog {
  unsigned short len;
  struct sock_filter *filter;
};
