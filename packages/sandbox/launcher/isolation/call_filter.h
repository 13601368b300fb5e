/* Writes a seccomp filter, in classic BPF, from a table of system calls and what to check for each. */
#pragma once
#include "../common/kernel.h"

#include <stddef.h>

#define LOAD(field) {BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(struct seccomp_data, field)}
#define LOAD_HIGH(field) {BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(struct seccomp_data, field) + 4}
#define IF(test, value, then_skip, else_skip) {BPF_JMP | (test) | BPF_K, then_skip, else_skip, value}
#define RETURN(action) {BPF_RET | BPF_K, 0, 0, action}
#define ALLOW RETURN(SECCOMP_RET_ALLOW)
#define FAIL(error) RETURN(SECCOMP_RET_ERRNO | (error))

/* Instructions that end in a return, whichever way they go. */
struct check {
  const struct sock_filter *code;
  size_t length;
};

#define CHECK(...) \
  {(const struct sock_filter[]){__VA_ARGS__}, sizeof((const struct sock_filter[]){__VA_ARGS__}) / sizeof(struct sock_filter)}

struct rule {
  uint32_t call;
  const struct check *check;
};

/*
 * `first` runs for every call, and goes on past its end with the call's number loaded. A call that has no rule is then
 * allowed, and none may have two. Sorts `rules`.
 */
void call_filter_install(const struct check *first, struct rule *rules, size_t count);
