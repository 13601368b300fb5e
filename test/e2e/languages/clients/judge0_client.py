"""Judge0's API, as its clients use it. dialects.test.ts starts the fleet and sets the variables."""
import base64
import datetime
import io
import os
import time
import unittest
import zipfile

from plain_http import call, wrapped

BASH, C, PYTHON, MULTI_FILE = 46, 50, 71, 89


def judge0(path, body=None, token=os.environ["TOKEN"], base=os.environ["JUDGE0_URL"], **more):
    return call(base + path, body, {"X-Auth-Token": token} if token else {}, **more)


def run(language, source, query="", **fields):
    status, body = judge0(f"/submissions?wait=true{query}", {"language_id": language, "source_code": source, **fields})
    assert status == 201, body
    return body


def poll(path, is_done, **more):
    """The protocol has no way to wait for a submission but this."""
    while True:
        status, body = judge0(path, **more)
        assert status == 200, body
        if is_done(body):
            return body
        time.sleep(0.02)


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return wrapped(buffer.getvalue())


class Submissions(unittest.TestCase):
    def test_nulls_string_ids_and_wrapped_base64(self):
        text = "żółw " * 40
        nulls = dict.fromkeys(["cpu_time_limit", "memory_limit", "callback_url", "additional_files", "number_of_runs"])
        body = {
            **nulls,
            "language_id": "71",
            "source_code": wrapped("print(input().upper())  # " + "long " * 30),
            "stdin": wrapped(text),
            "expected_output": wrapped(text.upper() + " \r\n\n"),
            "wall_time_limit": "7.5",
            "cpu_extra_time": ".5",
            "compiler_options": "",
            "not_a_field": 1,
        }
        status, created = judge0("/submissions/?base64_encoded=true&wait=false", body)
        self.assertEqual((status, list(created)), (201, ["token"]))
        path = f"/submissions/{created['token']}/?base64_encoded=true&fields=*"
        done = poll(path, lambda each: each["status"]["id"] > 2, base=os.environ["OTHER_JUDGE0_URL"])
        self.assertEqual(done["status"], {"id": 3, "description": "Accepted"})
        self.assertEqual(base64.b64decode(done["stdout"]).decode(), text.upper() + "\n")
        self.assertEqual(base64.b64decode(done["stdin"]).decode(), text)
        self.assertEqual([done[name] for name in ["stderr", "exit_code", "language_id"]], [None, 0, 71])
        self.assertEqual(done["wall_time_limit"], "7.5")
        self.assertRegex(done["time"], r"^\d+\.\d{3}$")
        self.assertGreater(done["memory"], 1000)
        datetime.datetime.strptime(done["finished_at"], "%Y-%m-%dT%H:%M:%S.%fZ")

    def test_the_default_fields(self):
        names = {"stdout", "time", "memory", "stderr", "token", "compile_output", "message", "status"}
        self.assertEqual(set(run(BASH, "echo hi")), names)
        self.assertEqual(run(BASH, "echo hi", "&fields=stdout,status_id"), {"stdout": "hi\n", "status_id": 3})

    def test_each_status(self):
        for expected, language, source, fields in [
            (4, BASH, "echo 1", {"expected_output": "2"}),
            (4, BASH, "echo 1", {"expected_output": ""}),
            (5, BASH, "while :; do :; done", {"cpu_time_limit": 0.1}),
            (5, BASH, "sleep 60", {"wall_time_limit": 0.1}),
            (6, C, "int main( {", {}),
            (7, BASH, "kill -SEGV $$", {}),
            (8, BASH, "exec yes", {}),
            (9, BASH, "kill -FPE $$", {}),
            (10, BASH, "kill -ABRT $$", {}),
            (11, BASH, "exit 3", {}),
            (12, PYTHON, "b'x' * (200 << 20)", {"memory_limit": 32000}),
        ]:
            with self.subTest(source):
                answer = run(language, source, **fields)
                self.assertEqual(answer["status"]["id"], expected, answer["message"])
                self.assertEqual("error" in (answer["compile_output"] or ""), expected == 6)

    def test_options_and_arguments_stay_text(self):
        source = "int puts(const char *); int main(int n, char **v) { puts(WORD); while (*++v) puts(*v); }"
        fields = {"compiler_options": """-DWORD='"$(id) ;"'""", "command_line_arguments": "'a b' $HOME `id` >x"}
        self.assertEqual(run(C, source, **fields)["stdout"], "$(id) ;\na b\n$HOME\n`id`\n>x\n")

    def test_stderr_on_stdout_and_several_runs(self):
        source = "echo $1 >&2; ls; touch left"
        answer = run(BASH, source, redirect_stderr_to_stdout=True, number_of_runs=2, command_line_arguments="'$0'")
        self.assertEqual([answer["stdout"], answer["stderr"]], ["$0\nmain.sh\n", None])

    def test_output_that_is_not_text_needs_base64(self):
        answer = run(BASH, r"printf '\xff'")
        self.assertIn("base64_encoded=true", answer["error"])
        self.assertEqual(judge0(f"/submissions/{answer['token']}")[0], 400)
        self.assertEqual(judge0(f"/submissions/{answer['token']}?base64_encoded=true")[1]["stdout"], "/w==")

    def test_long_output_is_compared_whole_and_said_to_be_cut(self):
        source = "head -c 5000000 /dev/zero | tr '\\0' a"
        for ending, expected in [("a", 3), ("b", 4)]:
            answer = run(BASH, source, max_file_size=8000, expected_output="a" * 4_999_999 + ending)
            self.assertEqual([answer["status"]["id"], "cut short" in answer["message"]], [expected, True])

    def test_additional_files(self):
        files = zipped({"data/a.txt": "from the zip", "empty/": ""})
        self.assertEqual(run(BASH, "cat data/a.txt; test -d empty", additional_files=files)["stdout"], "from the zip")
        scripts = zipped({"compile": "echo built; echo 42 > made", "run": "cat made"})
        answer = run(MULTI_FILE, None, additional_files=scripts)
        self.assertEqual([answer["compile_output"], answer["stdout"]], ["built\n", "42\n"])

    def test_a_batch(self):
        batch = [{"language_id": BASH, "source_code": "echo a"}, {"language_id": 9999, "source_code": "a"}, None]
        status, [good, unknown, empty] = judge0("/submissions/batch", {"submissions": batch})
        self.assertEqual(status, 201)
        self.assertEqual(unknown, {"language_id": ["language with id 9999 doesn't exist"]})
        self.assertEqual(empty, {"language_id": ["can't be blank"]})
        path = f"/submissions/batch?tokens={good['token']},nothing&fields=stdout"
        answer = poll(path, lambda each: each["submissions"][0]["stdout"])
        self.assertEqual(answer, {"submissions": [{"stdout": "a\n"}, None]})
        self.assertEqual(judge0("/submissions/batch", {"submissions": batch[1:]})[0], 422)


class Refusals(unittest.TestCase):
    def test_a_subject_sees_only_its_own(self):
        token, other = run(BASH, ":")["token"], os.environ["OTHER_TOKEN"]
        self.assertEqual(judge0(f"/submissions/{token}", token=other)[0], 404)
        self.assertEqual(judge0(f"/submissions/batch?tokens={token}", token=other), (200, {"submissions": [None]}))
        self.assertEqual(judge0(f"/submissions/{token}", token=None)[0], 401)
        self.assertEqual(judge0(f"/submissions/{token}", token="forged")[0], 401)
        self.assertEqual(judge0(f"/submissions/{token}?X-Auth-Token={os.environ['TOKEN']}", token=None)[0], 200)
        self.assertEqual(judge0("/submissions", {"language_id": BASH, "source_code": ":"}, token=other)[0], 403)

    def test_an_invalid_field_is_named(self):
        link = zipfile.ZipInfo("link")
        link.external_attr = 0o120777 << 16
        for field, value in [
            ("language_id", "python"),
            ("language_id", [71]),
            ("source_code", ""),
            ("source_code", "not base64!"),
            ("stdin", {"a": 1}),
            ("cpu_time_limit", -1),
            ("cpu_time_limit", 1e300),
            ("memory_limit", "lots"),
            ("number_of_runs", 21),
            ("enable_network", "perhaps"),
            ("compiler_options", "-O2"),
            ("command_line_arguments", "'open"),
            ("command_line_arguments", "a\0b"),
            ("command_line_arguments", "a" * 513),
            ("callback_url", "ftp://127.0.0.1/"),
            ("additional_files", wrapped("not a zip")),
            ("additional_files", zipped({"../outside": ""})),
            ("additional_files", zipped({"a": "", "a/b": ""})),
            ("additional_files", zipped({"large": bytes(11 << 20)})),
            ("additional_files", zipped({str(n): "" for n in range(1001)})),
            ("additional_files", zipped({link: "elsewhere"})),
        ]:
            with self.subTest(field=field, value=str(value)[:40]):
                body = {"language_id": BASH, "source_code": wrapped(":"), field: value}
                status, errors = judge0("/submissions?base64_encoded=true", body)
                self.assertEqual((status, list(errors)), (422, [field]), errors)

    def test_a_malformed_request(self):
        for expected, path, body in [
            (400, "/submissions", b"{"),
            (400, "/submissions", b"\xff"),
            (400, "/submissions", b"[" * 100),
            (400, "/submissions?fields=stdout,nothing", {}),
            (400, "/submissions/batch", {"submissions": []}),
            (400, "/submissions/batch", {"submissions": "a"}),
            (400, "/submissions/batch", {"submissions": [{}] * 21}),
            (400, "/submissions/batch", None),
            (404, "/submissions/nothing", None),
            (404, "/languages/1", None),
        ]:
            with self.subTest(path=path, body=str(body)[:40]):
                status, answer = judge0(path, body)
                self.assertEqual((status, type(answer["error"])), (expected, str))
        self.assertEqual(judge0("/submissions", [])[0], 422)
        self.assertEqual(judge0("/submissions", {"stdin": "a" * (9 << 20)}), (413, {"error": "the body is longer than 8 MiB"}))
        self.assertEqual(judge0("/submissions/any", method="DELETE"), (400, {"error": "delete not allowed"}))


class Metadata(unittest.TestCase):
    def test_languages_are_those_that_a_worker_offers(self):
        ids = {each["id"] for each in judge0("/languages")[1]}
        self.assertLessEqual({BASH, C, PYTHON, MULTI_FILE}, ids)
        # The policy turns Ruby off.
        self.assertNotIn(72, ids)
        self.assertEqual(judge0("/languages/71")[1]["run_cmd"], "python3 main.py")

    def test_the_rest(self):
        self.assertEqual([each["id"] for each in judge0("/statuses")[1]], list(range(1, 15)))
        self.assertEqual(judge0("/about")[1]["version"], "1.13.1")
        config = judge0("/config_info")[1]
        self.assertEqual([len(config), config["cpu_time_limit"], config["max_wall_time_limit"]], [39, 5, 600])


unittest.main()
