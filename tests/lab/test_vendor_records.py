"""An agent's records, where only its real container can show that they are read."""

import pytest

from tests.lab.waiting import wait_until


def test_codex_costs_the_bill_after_its_timeout_and_with_its_container_gone(lab, engine):
    def shown():
        return lab.report(job)["cost"]["known_usd"]

    vendors, args = lab.vendors, lab.args("block", agent="codex", docker=True, timeout=15)
    (lab.folder / "job-tasks/block-1/tests/test.sh").write_text("#!/bin/sh\nsleep 60\n")
    job = lab.run(args)
    # Harbor has deleted codex's home by now, and codex still waits for its second reply.
    wait_until(lambda: any(job.glob("*/verifier/test-stdout.txt")) and vendors.waiting)
    before = vendors.spent
    vendors.fail("chat", "hang")
    vendors.release()
    wait_until(lambda: vendors.spent > before and shown() == pytest.approx(vendors.spent), timeout=30)

    lab.trialtop("cancel", job, "--force", "--yes")
    lab.trialtop("wait", job, status=None)
    assert shown() == pytest.approx(vendors.spent)
