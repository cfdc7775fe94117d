import pytest

INPUT = {"email": "kim@example.org", "number": 1042, "amount": 250}


def start(flows, name, input=INPUT):
    flows.load(f"examples/{name}.yaml")
    return flows.start(name, input)


def subjects(flows):
    return [mail.subject.partition(":")[0] for mail in flows.mails()]


@pytest.mark.parametrize(
    ("button", "end"), [("yes", "confirmed"), ("no", "declined"), (None, "declined")]
)
def test_the_opt_in_confirms_only_on_yes(flows, button, end):
    job = start(flows, "double-opt-in", {"email": INPUT["email"]})
    question = flows.mail()
    flows.skip(hours=47)
    if button:
        question.press(button)
    flows.skip(hours=1)
    assert (job.status, job.output(end)) == ("COMPLETED", {"list": end})
    with pytest.raises(AssertionError, match="404"):
        question.press("yes")


def test_an_invoice_that_was_opened_gets_a_week_and_payment_stops_its_reminders(flows):
    job = start(flows, "invoice-reminders")
    flows.mail().open()
    flows.skip(days=6)
    assert subjects(flows) == ["Invoice 1042"]
    flows.skip(days=2)
    flows.emit("paid", correlation_id="invoice-1042")
    flows.skip(days=60)
    assert (job.status, subjects(flows)) == ("COMPLETED", ["Invoice 1042", "Reminder"])
    assert "overdue" not in job.steps


def test_an_invoice_that_is_ignored_gets_three_reminders_and_is_overdue(flows):
    job = start(flows, "invoice-reminders")
    flows.skip(days=24)
    assert subjects(flows) == ["Invoice 1042", "Reminder", "Second reminder", "Last reminder"]
    assert job.output("overdue") == {"overdue": True}
