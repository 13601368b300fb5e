// The official clients give up on a call after 60 s. Each of these comes before that, unless the call asks for longer.

export const CLIENT_TIMEOUT_MS = 60_000;

/** A command's timeout. It leaves time for a short wait in the queue, and for the grace after SIGTERM. */
export const DEFAULT_TIMEOUT_MS = 50_000;

/**
 * Counted from the call's arrival. A job that was delayed in the queue is cancelled then, and answers with its output
 * so far.
 */
export const CANCEL_AFTER_MS = 55_000;

/** Counted from the call's arrival. At this point the model is told that the fleet has not answered. */
export const ANSWER_AFTER_MS = 58_000;

/** A command that is to run in the background is given this long to fail, or to say that it is ready. */
export const BACKGROUND_AFTER_MS = 1000;
