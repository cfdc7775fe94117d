"""Answers, and the waits that they end."""

from collections import Counter, defaultdict

from chaos.evidence import ACCEPTED, REFUSED, place, seconds

_BRANCHES = ("accept", "decline", "late")


def answer_lost(case):
    counted = case.counted()
    for mark, answer in case.answers.items():
        expected = answer.verdict == ACCEPTED and mark not in counted
        if expected and (answer.route != "event" or _should_have_won(case, answer)):
            yield f"{mark} was acknowledged, and did not count."


def _should_have_won(case, event):
    """Tell whether an event had to count: only an earlier answer or the deadline beats it."""
    rounds = {place(wait)[1] for wait in case.job["waits"]}
    rivals = [case.answers[mark] for mark in case.counted() if mark in case.answers]
    earlier = [rival for rival in rivals if rival.sent <= event.told]
    return event.told < case.deadline and len(earlier) < len(rounds)


def answer_wrongly_counted(case):
    for mark, times in Counter(case.counted()).items():
        answer = case.answers.get(mark)
        if answer is None:
            yield f"{mark} counted, and nobody sent it."
        elif answer.verdict == REFUSED:
            yield f"{mark} was refused, and counted."
        elif answer.sent > case.deadline + 0.001:
            yield f"{mark} was sent after the deadline, and counted."
        elif times > 1:
            yield f"{mark} counted {times} times."
    people = Counter(case.answers[m].person for m in set(case.counted()) & case.answers.keys())
    yield from (f"{who} answered {n} times." for who, n in people.items() if who and n > 1)


def answer_wrongly_refused(case):
    ends = [seconds(wait["endedAt"]) for wait in case.job["waits"]]
    # A parent's cancel stops its child's answers before it reaches the child's wait.
    cancels = [cancel.sent for cancel in case.cancels if case.children]
    closed = min([case.deadline, *ends, *cancels])
    had_a_say = {case.answers[mark].person for mark in case.counted() if mark in case.answers}
    for mark, answer in case.answers.items():
        leaving = case.leavings.get(answer.person)
        if leaving and leaving.sent < answer.told:
            continue
        if answer.verdict == REFUSED and answer.told < closed and answer.person not in had_a_say:
            yield f"{mark} was refused while its wait was open."


def wait_ended_twice(case):
    for (node, _), times in Counter(map(place, case.job["waits"])).items():
        if times > 1:
            yield f"{node} waited {times} times."
    for wait in case.job["waits"]:
        endings = [e["kind"] for e in case.history("wait_timed_out", "wait_withdrawn", at=wait)]
        endings += _deciding(case, wait)
        if len(endings) > 1:
            yield f"{wait['nodeId']} was ended by each of {endings}."


def _deciding(case, wait):
    """Return the answer that reached the quorum or declined, and any counted after it."""
    marks = case.counted(wait)
    for position, mark in enumerate(marks):
        if position + 1 >= case.quorum or _choice(case, mark) == "decline":
            return marks[position:]
    return []


def _choice(case, mark):
    return case.answers[mark].choice if mark in case.answers else None


def timer_early(case):
    for wait in case.job["waits"]:
        if wait["outcome"] == "timed_out" and wait["endedAt"] < wait["expiresAt"]:
            yield f"{wait['nodeId']} timed out at {wait['endedAt']}, before {wait['expiresAt']}."


def wrong_branch(case):
    """Check that each round took the branch that its wait's ending asked for, and no other."""
    due, taken = defaultdict(list), defaultdict(list)
    for wait in case.job["waits"]:
        if wait["outcome"] == "timed_out":
            due[place(wait)[1]].append("late")
        due[place(wait)[1]] += [_choice(case, mark) for mark in _deciding(case, wait)[:1]]
    for (node, index), step in case.steps.items():
        if node in _BRANCHES and step["status"] != "skipped":
            taken[index].append(node)
    is_complete = case.job["status"] == "COMPLETED"
    for index in {*due, *taken} or {()}:
        is_right = len(taken[index]) == 1 and taken[index] == due[index]
        if not is_right and (is_complete or taken[index]):
            yield f"It took {taken[index]}, where its wait's ending asked for {due[index]}."


def leaver_counted(case):
    for mark in case.answers.keys() & case.counted():
        answer = case.answers[mark]
        leaving = case.leavings.get(answer.person)
        if leaving and leaving.verdict == ACCEPTED and leaving.told < answer.sent:
            yield f"{mark} was sent after {answer.person} had left the group, and counted."
