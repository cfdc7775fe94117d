def test_one_absent_reviewer_holds_up_no_other_item(flows):
    flows.load("examples/access-review.yaml")
    job = flows.start("access-review", {"count": 200})
    assert len(job.waiting_at) == 200

    # The first item's reviewer, among others, is away.
    for mail in flows.mails(to="finance@example.com"):
        mail.reject()
    flows.mail(to="lead@example.com", containing="grant-2?").approve()

    assert len(job.waiting_at) == 159
    assert job.output("revoke", 191) == {"revoked": "grant-191"}

    flows.skip(days=7)
    assert job.output("report") == {
        "revoked": [f"grant-{number}" for number in range(1, 200, 5)],
        "unreviewed": [f"grant-{n}" for n in range(200) if n % 5 != 1 and n != 2],
        "errors": [],
    }
