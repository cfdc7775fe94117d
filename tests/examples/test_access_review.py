def test_one_absent_reviewer_holds_up_no_other_item(flows):
    flows.load("examples/access-review.yaml")
    job = flows.start("access-review", {"count": 200})
    assert len(job.waiting_at) == 200

    for mail in flows.mails():
        if mail.to == "reviewer1@example.com":
            mail.reject()
        elif mail.to != "reviewer0@example.com":
            mail.approve()

    assert len(job.waiting_at) == 20
    assert job.output("revoke", 191) == {"revoked": "grant-191"}

    flows.skip(days=7)
    assert job.output("report") == {
        "revoked": [f"grant-{number}" for number in range(1, 200, 10)],
        "unreviewed": [f"grant-{number}" for number in range(0, 200, 10)],
        "errors": [],
    }
