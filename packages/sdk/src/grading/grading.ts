// What `grade` takes and gives.
import type {
  ContentInput,
  ExpectInput,
  FileInput,
  JobInput,
  JudgeInput,
  Language,
  StepInput,
  StepResult,
  Verdict,
} from '@execfleet/protocol';

export interface SourceProgram {
  /** One of those that `languages` lists. */
  language: string;
  source: ContentInput;
  /** Further files, beside the source. */
  files?: Record<string, FileInput>;
  /** Each is one argument of the compiler. No shell sees them. */
  compilerOptions?: readonly string[];
  args?: readonly string[];
}

/** A checker or an interactor: a source, which gets the arguments `input output answer`, or a command as in a step. */
export type GradingJudge = (SourceProgram & Pick<JudgeInput, 'limits' | 'exitCodes'>) | JudgeInput;

export interface GradingCase {
  /** `case-1`, `case-2` and so on by default. */
  name?: string;
  /** The program's stdin. With an interactor, it is the interactor's file `input` instead. */
  input?: ContentInput;
  /** The expected output. It is the file `answer` of a checker or an interactor. */
  answer?: ContentInput;
  limits?: StepInput['limits'];
}

export interface GradeRequest
  extends SourceProgram,
    Pick<ExpectInput, 'compare' | 'tolerance'>,
    Pick<JobInput, 'requires' | 'priority' | 'retries' | 'expiresInMs' | 'metadata' | 'tags'> {
  cases: readonly GradingCase[];
  /** For each case. By default 2 s of CPU time and 256 MiB. */
  limits?: StepInput['limits'];
  /** How much a case may write to stdout, or to stderr. 64 MiB by default. */
  maxOutputBytes?: number | string;
  checker?: GradingJudge;
  interactor?: GradingJudge;
  /** Skips the cases after the first that is not accepted. */
  stopOnFailure?: boolean;
  /** How many cases may run side by side. 1 by default. */
  parallel?: number;
}

export interface CaseGrade extends StepResult {
  verdict: Exclude<Verdict, 'compile_error'> | 'skipped';
}

export interface Grade {
  /** `judge_error` or `fleet_error` if any case has that, and otherwise the verdict of the first case that failed. */
  verdict: Verdict;
  /** The compiler's output, or what went wrong with the judge or the fleet. */
  message?: string;
  /** How many cases were accepted. */
  passed: number;
  /** In the order given. Empty if the program did not compile, or the job never ran. */
  cases: CaseGrade[];
  /** Absent for a language that is not compiled. */
  compile?: StepResult;
  /** The job that ran the cases (the last, if they took several), or that failed to compile the judge. */
  jobId: string;
}

export interface GradeOptions {
  /** In place of the client's. */
  token?: string;
  /** Cancels the job, which gives `fleet_error`. */
  signal?: AbortSignal;
}

export interface LanguagesOptions {
  /** Names a language to look for. While it is missing and a worker is pulling an image, the call waits. */
  until?: (language: Language) => boolean;
  /** Ends that wait. */
  signal?: AbortSignal;
}

export interface Grading {
  /** Compiles a source once, and runs it against each case in a fresh sandbox. It waits if the queue is full. */
  grade(request: GradeRequest, options?: GradeOptions): Promise<Grade>;
  /** The languages that some worker can run now. */
  languages(options?: LanguagesOptions): Promise<Language[]>;
}
