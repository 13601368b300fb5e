/** The ids and descriptions are part of the protocol: clients compare both. */
export const STATUSES = {
  inQueue: { id: 1, description: 'In Queue' },
  processing: { id: 2, description: 'Processing' },
  accepted: { id: 3, description: 'Accepted' },
  wrongAnswer: { id: 4, description: 'Wrong Answer' },
  timeLimit: { id: 5, description: 'Time Limit Exceeded' },
  compilationError: { id: 6, description: 'Compilation Error' },
  SIGSEGV: { id: 7, description: 'Runtime Error (SIGSEGV)' },
  SIGXFSZ: { id: 8, description: 'Runtime Error (SIGXFSZ)' },
  SIGFPE: { id: 9, description: 'Runtime Error (SIGFPE)' },
  SIGABRT: { id: 10, description: 'Runtime Error (SIGABRT)' },
  nonZeroExit: { id: 11, description: 'Runtime Error (NZEC)' },
  otherError: { id: 12, description: 'Runtime Error (Other)' },
  internalError: { id: 13, description: 'Internal Error' },
  execFormatError: { id: 14, description: 'Exec Format Error' },
} as const;

export type Status = (typeof STATUSES)[keyof typeof STATUSES];
