"""SandboxFusion's run_code, as trainers call it. dialects.test.ts starts the fleet and sets the variables."""
import base64
import os
import unittest

from plain_http import call, wrapped

URL = os.environ["SANDBOXFUSION_URL"]
BARE_URL = URL.replace(os.environ["TOKEN"] + "/", "")


def run(language, code, **fields):
    usual = {"compile_timeout": 10, "run_timeout": 10, "stdin": None, "memory_limit_MB": 1024, "files": {}}
    status, body = call(URL, {**usual, "fetch_files": [], "language": language, "code": code, **fields})
    assert status == 200, body
    return body


def summary(answer):
    stages = [answer["compile_result"], answer["run_result"]]
    return [answer["status"], *(stage and (stage["status"], stage["return_code"]) for stage in stages)]


class RunCode(unittest.TestCase):
    def test_success(self):
        answer = run("python", "import sys; print(input()[::-1]); print('note', file=sys.stderr)", stdin="żółw\n")
        self.assertEqual(summary(answer), ["Success", None, ("Finished", 0)])
        self.assertEqual([answer["run_result"][name] for name in ["stdout", "stderr"]], ["włóż\n", "note\n"])
        self.assertEqual([answer["message"], answer["files"]], ["", {}])
        self.assertGreater(answer["run_result"]["execution_time"], 0)

    def test_each_failure(self):
        too_slow = ["Failed", None, ("TimeLimitExceeded", None)]
        for expected, language, code, fields in [
            (["Failed", None, ("Finished", 3)], "bash", "exit 3", {}),
            (["Failed", None, ("Finished", -11)], "bash", "kill -SEGV $$", {}),
            (["Failed", None, ("Finished", -9)], "python", "b'x' * (200 << 20)", {"memory_limit_MB": 32}),
            (["Failed", ("Finished", 1), None], "c", "int main( {", {}),
            (too_slow, "bash", "while :; do :; done", {"run_timeout": 0.2}),
            (too_slow, "bash", "sleep 60", {"run_timeout": 0.2}),
        ]:
            with self.subTest(code):
                self.assertEqual(summary(run(language, code, **fields)), expected)

    def test_a_program_that_gets_little_of_a_core_is_not_too_slow(self):
        # As on a busy worker, it works for a sixth of the time, and so needs more than three times its timeout.
        code = "import time\nwhile time.process_time() < 0.3:\n    began = time.process_time()\n    sum(range(200000))\n    time.sleep(5 * (time.process_time() - began))"
        self.assertEqual(summary(run("python", code, run_timeout=0.4)), ["Success", None, ("Finished", 0)])

    def test_output_is_whole_or_the_run_fails(self):
        text = "a" * 3_000_000
        self.assertTrue(run("bash", "cat", stdin=text)["run_result"]["stdout"] == text)
        answer = run("bash", "exec yes")
        self.assertEqual(answer["status"], "Failed")
        self.assertIn("more output", answer["run_result"]["stderr"])

    def test_files_in_and_out(self):
        content = bytes(range(256))
        files = {"./in/a.bin": wrapped(content), "nothing": None}
        answer = run("bash", "cp in/a.bin b.bin; exit 1", files=files, fetch_files=["./b.bin", "nothing"])
        self.assertEqual(answer["files"], {"./b.bin": base64.b64encode(content).decode()})

    def test_the_token_may_be_in_a_header(self):
        token = os.environ["TOKEN"]
        for header in [f"Bearer {token}", *("Basic " + base64.b64encode(each.encode()).decode() for each in [f"{token}:", f"me:{token}"])]:
            self.assertEqual(call(BARE_URL.replace("run_code", "v1/ping"), None, {"Authorization": header}), (200, "pong"))

    def test_refusals(self):
        body = {"language": "bash", "code": ":"}
        self.assertEqual(call(BARE_URL, body)[0], 401)
        self.assertEqual(call(URL.replace("/run_code", "x/run_code"), body)[0], 401)
        self.assertEqual(call(BARE_URL, body, {"Authorization": "Bearer " + os.environ["OTHER_TOKEN"]})[0], 403)
        self.assertEqual(call(URL.replace("run_code", "run_jupyter"), body)[0], 404)
        self.assertEqual(call(URL + "%zz", body)[0], 400)
        # No worker offers Ruby now, but one may later.
        self.assertEqual(call(URL, {**body, "language": "ruby"})[0], 504)

    def test_a_malformed_request(self):
        for field, value in [
            ("code", None),
            ("code", 1),
            ("language", "klingon"),
            ("stdin", 5),
            ("stdin", "\ud800"),
            ("run_timeout", 0),
            ("run_timeout", "soon"),
            ("run_timeout", 1e300),
            ("memory_limit_MB", 1 << 40),
            ("files", []),
            ("files", {"a": "not base64!"}),
            ("fetch_files", ["../a"]),
            (None, b"{"),
            (None, []),
            (None, {"language": "bash", "code": ":", "files": {"../a": ""}}),
        ]:
            with self.subTest(field=field, value=ascii(value)):
                status, answer = call(URL, {"language": "bash", "code": ":", field: value} if field else value)
                self.assertEqual(status, 422, answer)
                self.assertEqual(answer["detail"][0]["loc"][:2], ["body", field] if field else ["body"])


unittest.main()
