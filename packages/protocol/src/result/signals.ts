// Linux's numbers, which a producer on another system cannot take from its own.
const NAMES = (
  'HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT ' +
  'CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS 32 33'
).split(' ');

const FIRST_REALTIME = NAMES.length + 1;
const LAST_REALTIME = 64;

export function signalName(number: number): string {
  return `SIG${NAMES[number - 1] ?? `RTMIN+${number - FIRST_REALTIME}`}`;
}

export function signalNumber(name: string): number {
  const realtime = /^SIGRTMIN\+(\d+)$/.exec(name)?.[1];
  return realtime ? FIRST_REALTIME + Number(realtime) : NAMES.indexOf(name.slice(3)) + 1;
}

export function isSignalName(name: string): boolean {
  const number = signalNumber(name);
  return number >= 1 && number <= LAST_REALTIME && signalName(number) === name;
}
