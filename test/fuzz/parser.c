/*
 * Feeds the launcher's parser, and prints what it makes of each input. An input is one line: the pieces in which a
 * stream arrives, each in hex and followed by a space.
 */
#include "../../packages/sandbox/launcher/common/fail.h"
#include "../../packages/sandbox/launcher/protocol/plan.h"

#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

static jmp_buf refusal;

/* The launcher exits here. This goes on to the next input. */
void die(const char *format, ...) { longjmp(refusal, format != NULL); }
long must(long result, const char *action_format, ...) { return action_format ? result : 0; }
void *must_allocate(unsigned long bytes) { return calloc(1, bytes); }

static void print_message(const struct message *message) {
  printf("%u/%u/%u", message->type, message->process, message->request);
  struct plan plan = {.steps = &(struct step){0}, .count = 1};
  if (message->type == CONTROL_REQUEST) plan.steps[0] = plan_parse_step(message);
  else plan = plan_parse(message);
  each_step(step, &plan) {
    printf("(");
    for (int i = 0; i < 4 && step->args[i]; i++) printf("%zu,", strlen(step->args[i]));
    printf(")");
  }
  const struct step *lease = plan_find(&plan, OP_LEASE);
  if (lease) printf("=%llu", (unsigned long long)step_number(lease, 0));
  printf(" ");
}

static void feed(char *line, const int *ends) {
  for (char *hex = strtok(line, " \n"); hex; hex = strtok(NULL, " \n")) {
    static unsigned char piece[32768];
    size_t length = strlen(hex) / 2;
    for (size_t i = 0; i < length; i++) piece[i] = (unsigned char)strtol((char[]){hex[2 * i], hex[2 * i + 1], 0}, NULL, 16);
    if (!write_all(ends[1], (char *)piece, length)) exit(2);
    struct message message;
    for (int unread; ioctl(ends[0], FIONREAD, &unread) == 0 && unread > 0;) {
      if (message_read_some(ends[0], &message) != ARRIVAL_WHOLE) continue;
      print_message(&message);
      message_free(&message);
    }
  }
  printf(message_is_partly_read() ? "partial\n" : "whole\n");
}

int main(void) {
  static char *line;
  static size_t room;
  static int ends[2];
  while (getline(&line, &room, stdin) > 0) {
    if (pipe(ends) != 0) return 2;
    if (setjmp(refusal) == 0) feed(line, ends);
    else printf("|refused\n");
    message_forget_partial();
    close(ends[0]);
    close(ends[1]);
  }
  return 0;
}
