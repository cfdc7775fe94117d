OPS, FINANCE, SALES, CFO = (f"{name}@example.com" for name in ("ops", "finance", "sales", "cfo"))
REFUND = {"amount": 7200, "customer": "ACME Ltd", "reason": "Never delivered", "requester": SALES}


def test_a_large_refund_needs_two_people_and_the_requester_is_not_asked(flows):
    flows.load("examples/two-person-refund.yaml")
    job = flows.start("two-person-refund", REFUND)
    flows.mail(to=OPS).approve()
    flows.skip(days=1, minutes=1)
    assert job.status == "WAITING"
    assert [len(flows.mails(to)) for to in (OPS, FINANCE, SALES, CFO)] == [1, 2, 0, 1]

    flows.mail(to=CFO).approve()
    assert job.output("pay")["paid"] == 7200
    assert [vote["respondent"] for vote in job.output("pay")["decisions"]] == [OPS, CFO]


def test_one_person_is_enough_for_5000(flows):
    flows.load("examples/two-person-refund.yaml")
    job = flows.start("two-person-refund", REFUND | {"amount": 5000})
    flows.mail(to=FINANCE).approve()
    assert job.output("pay")["paid"] == 5000
