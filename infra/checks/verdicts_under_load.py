"""Overloads a local fleet through Judge0's API and SandboxFusion's run_code, and checks every verdict.

Run it from a built checkout. It prints one line of JSON for each protocol, and exits with 1 if a verdict was wrong.
"""
import argparse
import collections
import concurrent.futures
import contextlib
import json
import pathlib
import subprocess
import sys
import tempfile
import threading
import time
import urllib.error
import urllib.request

CLI = pathlib.Path(__file__).resolve().parents[2] / "dist/cli.js"
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))
JUDGE0_IDS = {"python": 71, "c": 50, "bash": 46}
JUDGE0_VERDICTS = {3: "right", 4: "wrong", 5: "too slow", 6: "no build", 7: "crash", 11: "crash"}


def c_program(body):
    return '#include <stdio.h>\nint main(void) { long n; scanf("%%ld", &n); %s }' % body


# Each should print twice its input.
USUAL = [
    ("python", "print(2 * int(input()))", "right"),
    ("python", "print(2 * int(input()) + 1)", "wrong"),
    ("python", "print(2 * int(input())); raise ValueError", "crash"),
    ("c", c_program('printf("%ld\\n", 2 * n);'), "right"),
    ("c", c_program('printf("%ld\\n", 2 * n - 1);'), "wrong"),
    ("c", c_program("*(volatile int *)0 = n;"), "crash"),
    ("c", c_program("oops"), "no build"),
    ("bash", "read n; echo $((2 * n))", "right"),
]
ENDLESS = ("python", "while True: pass", "too slow")


def post(url, body, headers, timeout):
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json", **headers})
    try:
        with OPENER.open(request, timeout=timeout) as response:
            return response.status, json.load(response)
    except urllib.error.HTTPError as error:
        return error.code, None
    except OSError as error:
        return type(error).__name__, None


def through_sandboxfusion(env, language, code, n, seconds, statuses):
    """As verl does it: three tries, another only after a 504, and anything else that goes wrong is a failed test."""
    body = {"language": language, "code": code, "stdin": f"{n}\n", "compile_timeout": 10, "run_timeout": seconds}
    for tries in range(1, 4):
        status, answer = post(env["EXECFLEET_SANDBOXFUSION_URL"], body, {}, 10 + seconds + 10)
        statuses.append(status)
        if status != 504:
            break
        time.sleep(tries)
    if status != 200 or answer["status"] == "SandboxError":
        return f"error {status}"
    run = answer["run_result"]
    if answer["status"] == "Success":
        return "right" if run["stdout"] == f"{2 * n}\n" else "wrong"
    return "no build" if run is None else "too slow" if run["status"] == "TimeLimitExceeded" else "crash"


def through_judge0(env, language, code, n, seconds, statuses):
    """A full queue is a 503 in this protocol, after which the client tries again."""
    body = {"language_id": JUDGE0_IDS[language], "source_code": code, "stdin": f"{n}\n", "expected_output": f"{2 * n}"}
    url, headers = env["EXECFLEET_JUDGE0_URL"] + "/submissions?wait=true", {"X-Auth-Token": env["EXECFLEET_TOKEN"]}
    for _ in range(10):
        status, answer = post(url, {**body, "cpu_time_limit": seconds}, headers, 300)
        statuses.append(status)
        if status != 503:
            break
        time.sleep(1)
    return JUDGE0_VERDICTS.get(answer["status"]["id"], answer["message"]) if status == 201 else f"error {status}"


@contextlib.contextmanager
def local_fleet(bound):
    with tempfile.TemporaryDirectory() as directory:
        policy = pathlib.Path(directory, "policy.json")
        queue = {"max_waiting": bound, "max_waiting_per_subject": bound}
        policy.write_text(json.dumps({"commands": [{"name": "*", "capabilities": []}], "queue": queue}))
        flags = ["--dir", directory, "--policy", policy, "--port", "0", "--log-level", "error"]
        command = ["node", CLI, "dev", *flags, "--dialect", "judge0,sandboxfusion"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as dev:
            try:
                if not any("execfleet: ready" in line for line in dev.stderr):
                    sys.exit("the fleet did not start; try `execfleet dev`")
                threading.Thread(target=sys.stderr.writelines, args=[dev.stderr], daemon=True).start()
                yield dict(line.split("=", 1) for line in pathlib.Path(directory, "env").read_text().splitlines())
            finally:
                dev.terminate()
                dev.wait()


def waiting_jobs(env):
    headers = {"Authorization": "Bearer " + env["EXECFLEET_TOKEN"]}
    with OPENER.open(urllib.request.Request(env["EXECFLEET_URL"] + "/v1/status", headers=headers)) as response:
        return json.load(response)["waiting"]


def measure(send, env, requests, concurrency):
    statuses, wrong, most_waiting = [], [], 0

    def one(n):
        language, code, expected = ENDLESS if n % 250 == 249 else USUAL[n % len(USUAL)]
        # A trainer sends each program with many cases, and then new programs.
        code += f"\n{'//' if language == 'c' else '#'} version {n // 200}"
        began = time.monotonic()
        verdict = send(env, language, code, n, 1 if expected == "too slow" else 10, statuses)
        if verdict != expected:
            wrong.append(f"{verdict} in place of {expected}")
        return time.monotonic() - began

    began = time.monotonic()
    with concurrent.futures.ThreadPoolExecutor(concurrency) as pool:
        futures = [pool.submit(one, n) for n in range(requests)]
        while concurrent.futures.wait(futures, timeout=0.25).not_done:
            most_waiting = max(most_waiting, waiting_jobs(env))
    seconds, times = time.monotonic() - began, sorted(future.result() for future in futures)
    return {
        "requests": requests,
        "wrong": collections.Counter(wrong),
        "statuses": collections.Counter(map(str, statuses)),
        "most_waiting": most_waiting,
        "seconds": round(seconds, 1),
        "per_second": round(requests / seconds, 1),
        "median_seconds": round(times[requests // 2], 1),
        "longest_seconds": round(times[-1], 1),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=5000, help="for each protocol")
    parser.add_argument("--concurrency", type=int, default=200)
    parser.add_argument("--bound", type=int, default=100, help="how many jobs may wait in the queue")
    options = parser.parse_args()
    is_right = True
    with local_fleet(options.bound) as env:
        for name, send in [("sandboxfusion", through_sandboxfusion), ("judge0", through_judge0)]:
            report = measure(send, env, options.requests, options.concurrency)
            print(json.dumps({"protocol": name, **report}), flush=True)
            is_right = is_right and not report["wrong"]
    sys.exit(0 if is_right else 1)


main()
