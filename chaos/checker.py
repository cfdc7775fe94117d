"""The rules that a run must keep. They read plain data, and import nothing of EzFlow's."""

from typing import NamedTuple

from chaos.evidence import cases_of
from chaos.rules import answers, calls, children, jobs, notifications, storage, triggers, upgrades

RULES_OF_A_CASE = (
    jobs.start_lost,
    jobs.start_doubled,
    jobs.cancel_broken,
    jobs.unfair_status,
    triggers.trigger_lost,
    children.child_not_once,
    children.child_result_wrong,
    children.child_outlived_parent,
)
# For the cases that got as far as the Job which waits.
RULES_OF_A_JOB = (
    jobs.job_failed,
    jobs.clean_up_not_once,
    answers.answer_lost,
    answers.answer_wrongly_counted,
    answers.answer_wrongly_refused,
    answers.wait_ended_twice,
    answers.timer_early,
    answers.wrong_branch,
    answers.leaver_counted,
    calls.step_ended_twice,
    calls.paid_without_approval,
    calls.paid_twice,
    calls.call_mismatched,
    calls.failed_by_throttling,
    calls.crash_hidden,
    calls.attempt_repeated,
    upgrades.upgrade_broken,
    upgrades.wrong_version_ran,
)
RULES_OF_THE_RUN = (
    jobs.job_stranded,
    jobs.process_exited,
    calls.key_not_stable,
    triggers.schedule_not_once,
    storage.count_wrong,
    storage.claim_not_once,
    notifications.notification_lost,
    notifications.notification_false,
)


class Violation(NamedTuple):
    rule: str
    subject: str
    text: str


def check(evidence):
    found = [
        Violation(rule.__name__, subject, text)
        for rule in RULES_OF_THE_RUN
        for subject, text in rule(evidence)
    ]
    for case in cases_of(evidence):
        for rule in RULES_OF_A_CASE + (RULES_OF_A_JOB if case.job else ()):
            found += [Violation(rule.__name__, f"{case.name} ({case.flow})", t) for t in rule(case)]
    return found
