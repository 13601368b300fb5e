/*
 * The kernel compiles a filter for each job, and then runs it for every call number to learn which are always allowed.
 * So the rules are a search tree, and those that check the same thing share their instructions:
 *
 *   first | the tree | allow | each check, once
 */
#include "call_filter.h"

#include "../common/fail.h"

#include <stdlib.h>

/* A jump can skip at most 255 instructions. */
enum { MAX_INSTRUCTIONS = 256, RULES_PER_LEAF = 4 };

struct filter {
  struct sock_filter code[MAX_INSTRUCTIONS];
  size_t length, allow_at;
  struct {
    const struct check *check;
    size_t at;
  } added[MAX_INSTRUCTIONS];
};

static int by_call(const void *one, const void *other) {
  uint32_t first = ((const struct rule *)one)->call, second = ((const struct rule *)other)->call;
  return (first > second) - (first < second);
}

static size_t tree_length(size_t count) {
  return count <= RULES_PER_LEAF ? count : 1 + tree_length(count / 2) + tree_length(count - count / 2);
}

static size_t append(struct filter *filter, const struct check *check) {
  size_t start = filter->length;
  if (start + check->length > MAX_INSTRUCTIONS) die("the seccomp filter is too long");
  for (size_t at = 0; at < check->length; at++) filter->code[filter->length++] = check->code[at];
  return start;
}

static size_t place_of(struct filter *filter, const struct check *check) {
  size_t known = 0;
  while (filter->added[known].check && filter->added[known].check != check) known++;
  if (!filter->added[known].check) filter->added[known].at = append(filter, filter->added[known].check = check);
  return filter->added[known].at;
}

static void write_tree(struct filter *filter, size_t at, const struct rule *rules, size_t count) {
  if (count > RULES_PER_LEAF) {
    size_t half = count / 2, lower_length = tree_length(half);
    filter->code[at] = (struct sock_filter)IF(BPF_JGT, rules[half - 1].call, (uint8_t)lower_length, 0);
    write_tree(filter, at + 1, rules, half);
    write_tree(filter, at + 1 + lower_length, rules + half, count - half);
    return;
  }
  for (const struct rule *rule = rules; rule < rules + count; rule++, at++) {
    size_t to_check = place_of(filter, rule->check) - at - 1, to_next = rule + 1 < rules + count ? 0 : filter->allow_at - at - 1;
    filter->code[at] = (struct sock_filter)IF(BPF_JEQ, rule->call, (uint8_t)to_check, (uint8_t)to_next);
  }
}

void call_filter_install(const struct check *first, struct rule *rules, size_t count) {
  qsort(rules, count, sizeof *rules, by_call);
  for (size_t at = 1; at < count; at++) {
    if (rules[at].call == rules[at - 1].call) die("system call %u has two rules", rules[at].call);
  }
  struct filter filter = {0};
  append(&filter, first);
  filter.length += tree_length(count);
  filter.allow_at = append(&filter, &(struct check)CHECK(ALLOW));
  write_tree(&filter, first->length, rules, count);
  struct sock_fprog program = {.len = (unsigned short)filter.length, .filter = filter.code};
  must(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program), "apply the seccomp filter");
}
