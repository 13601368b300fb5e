// Grades a C program against 50 cases, and a Python program on an interactive problem.
import { startLocalFleet } from 'execfleet/local';

const fleet = await startLocalFleet();

// It should print the square of its input, and has two bugs.
const source = `#include <stdio.h>
int main() { int n; scanf("%d", &n); while (n == 13); printf("%d", n == 25 ? n + n : n * n); }`;
const cases = Array.from({ length: 50 }, (_, n) => ({ name: `${n}`, input: `${n}`, answer: `${n * n}` }));
const squares = await fleet.grade({ language: 'c', source, cases, limits: { cpuMs: 500 } });
const failed = squares.cases.filter(({ ok }) => !ok).map(({ name, verdict }) => `${name} ${verdict}`);
console.log(`${squares.passed} passed, ${failed.join(', ')}`); // 48 passed, 13 time_limit, 25 wrong_answer

// The submission has seven guesses at a number below 100, which only the interactor can read.
const judge = `secret = int(open('input').read())
for _ in range(7):
    guess = int(input())
    print('=' if guess == secret else '<' if secret < guess else '>', flush=True)
    if guess == secret: exit(0)
exit(1)`;
const guesser = `low, high = 0, 99
while (reply := input(f'{(guess := (low + high) // 2)}\\n')) != '=':
    low, high = (low, guess - 1) if reply == '<' else (guess + 1, high)`;
const interactor = { language: 'python', source: judge };
const game = await fleet.grade({ language: 'python', source: guesser, interactor, cases: [{ input: '37' }] });
console.log(game.verdict); // accepted

await fleet.close();
