"""The counts and whole messages of each kind of test runner."""

import pytest

from tests.jobs.made import finish_trial, only_trial, start_trial

PYTEST = """collected 4 items
=== FAILURES ===
___ TestSum.test_total[a - b] ___
>       assert path.exists(), "/app/total.txt does not exist"
E       AssertionError: /app/total.txt does not exist
E       assert False
=== short test summary info ===
FAILED ../tests/test_outputs.py::TestSum::test_total[a - b] - Ass...
=== 1 failed, 2 passed, 1 skipped, 3 warnings in 65.12s (0:01:05) ===
"""
UNITTEST = f"""FAIL: test_sum (t.T.test_sum)
{"-" * 70}
Traceback (most recent call last):
  File "t.py", line 3, in test_sum
AssertionError: 41 != 42

Ran 4 tests in 0.003s

FAILED (failures=1, skipped=1)
"""
GO = "=== RUN   TestA\n--- PASS: TestA (0.00s)\n=== RUN   TestB\n    b_test.go:9: got 41\n--- FAIL: TestB (0.00s)\nFAIL\n"  # noqa: E501
CARGO = "thread 'sum' panicked at src/lib.rs:3:5:\nwrong sum\nnote: run with\n\ntest result: FAILED. 3 passed; 1 failed; 2 ignored\n"  # noqa: E501
JEST = "  ● sum adds\n\n    wrong sum\n\nTest Suites: 1 failed, 1 total\nTests:       1 failed, 4 passed, 5 total\n"
MOCHA = "  7 passing (31ms)\n  1 failing\n\n  1) sum\n       adds:\n     AssertionError: wrong sum\n      at x\n"
TAP = "1..3\nok 1 a\nnot ok 2 b\n# wrong sum\nok 3 c # skip no\n"
MAVEN = """[ERROR] Tests run: 8, Failures: 1, Errors: 0, Skipped: 1, Time elapsed: 0.1 s
[ERROR]   SumTest.adds:12 wrong sum
[ERROR] Tests run: 8, Failures: 1, Errors: 0, Skipped: 1
"""
GTEST = "[  PASSED  ] 7 tests.\n[  FAILED  ] 1 test, listed below:\n[  FAILED  ] Sum.Adds\n"
CTEST = "50% tests passed, 1 tests failed out of 2\n\nThe following tests FAILED:\n\t  2 - sums (Failed)\n"
RSPEC = "8 examples, 1 failure, 2 pending\n\nrspec ./a_spec.rb:4 # Sum adds\n"
NODE = "✖ adds (1.2ms)\nℹ pass 7\nℹ fail 1\n\n✖ failing tests:\n\n✖ adds (1.2ms)\n  Error: wrong sum\n"
JUNIT = '<testsuite><testcase name="a"/><testcase name="b"><failure message="wrong sum"/></testcase><testcase name="c"><skipped/></testcase></testsuite>'  # noqa: E501
CTRF = {"results": {"tests": [{"status": "passed"}, {"name": "b", "status": "failed", "trace": "E   assert 1 == 2"}]}}


@pytest.mark.parametrize(
    ("file", "text", "passed", "total", "why"),
    [
        ("test-stdout.txt", PYTEST, 2, 3, "/app/total.txt does not exist"),
        ("test-stdout.txt", "3 passed in 0.1s\n" + PYTEST, 5, 6, "/app/total.txt does not exist"),
        ("test-stdout.txt", UNITTEST, 2, 3, "41 != 42"),
        ("test-stdout.txt", GO, 1, 2, "b_test.go:9: got 41"),
        (
            "test-stdout.txt",
            "--- FAIL: TestB (0.00s)\n    b_test.go:9: got 41\nFAIL\n",
            None,
            None,
            "b_test.go:9: got 41",
        ),
        ("test-stdout.txt", CARGO, 3, 4, "wrong sum"),
        ("test-stdout.txt", JEST, 4, 5, "wrong sum"),
        ("test-stdout.txt", MOCHA, 7, 8, "wrong sum"),
        ("test-stdout.txt", TAP, 1, 2, "wrong sum"),
        ("test-stdout.txt", "3 upgraded, 2 newly installed\naccuracy too low\n", None, None, "accuracy too low"),
        ("test-stdout.txt", MAVEN, 6, 7, "wrong sum"),
        ("test-stdout.txt", GTEST, 7, 8, "Sum.Adds failed"),
        ("test-stdout.txt", GTEST + CTEST, 1, 2, "sums failed"),
        ("test-stdout.txt", RSPEC, 5, 6, "Sum adds"),
        ("test-stdout.txt", NODE, 7, 8, "wrong sum"),
        ("test-stdout.txt", "FAIL: wrong sum\nResults: 3/4 tests passed\n", 3, 4, "wrong sum"),
        ("test-stdout.txt", "passed 1/2\npassed 0/2\ntoo few\n", None, None, "too few"),
        ("test-stdout.txt", "accuracy too low\nTests failed\nReward: 0\n", None, None, "accuracy too low"),
        ("junit.xml", JUNIT, 1, 2, "wrong sum"),
        ("junit.xml", JUNIT[:40], None, None, "the reward is 0"),
        ("ctrf.json", CTRF, 1, 2, "b: assert 1 == 2"),
    ],
)
def test_runner(tmp_path, file, text, passed, total, why):
    finish_trial(start_trial(tmp_path), files={f"verifier/{file}": text})
    trial = only_trial(tmp_path)
    assert (trial.tests_passed, trial.tests_total, trial.why) == (passed, total, why)


def test_a_failure_in_a_stopped_run_is_named_without_a_total(tmp_path):
    finish_trial(start_trial(tmp_path), files={"verifier/test-stdout.txt": "test a ... ok\ntest sums::b ... FAILED\n"})
    assert (only_trial(tmp_path).tests_total, only_trial(tmp_path).why) == (None, "b failed")


def test_evidence_is_whole_and_its_paths_are_short(tmp_path):
    deep = "/home/user/benchmarks/jobs/a-long-name-of-a-job/task__AAAAAAA/verifier/total.txt"
    finish_trial(start_trial(tmp_path), files={"verifier/test-stdout.txt": PYTEST.replace("/app/total.txt", deep)})
    assert only_trial(tmp_path).diagnosis.evidence == (
        "the reward is 0: FAILED test_outputs.py::TestSum::test_total[a - b] - "
        "AssertionError: …/verifier/total.txt does not exist"
    )
