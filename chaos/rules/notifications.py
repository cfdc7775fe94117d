"""What a subscriber took, against what happened to the Jobs of the workflows that it follows."""

from collections import defaultdict


def _happened(evidence):
    """Return the Job, type and decision of each notification that is owed."""
    facts = set()
    for job in evidence["jobs"]:
        if job["workflow"] not in evidence["subscribedTo"]:
            continue
        if job["finishedAt"]:
            facts.add((job["id"], f"job.{job['status'].lower()}", None))
        for wait in (wait for wait in job["waits"] if wait["kind"] == "approval"):
            facts.add((job["id"], "approval.requested", None))
            if wait["outcome"] in ("answered", "timed_out"):
                votes = [
                    e["detail"]["decision"] for e in job["history"] if e["kind"] == "vote_cast"
                ]
                decision = votes[-1] if votes and wait["outcome"] == "answered" else "timeout"
                facts.add((job["id"], "approval.decided", decision))
    return facts


def _heard(evidence):
    """Return the ids under which each came."""
    ids = defaultdict(set)
    for each in evidence["notifications"]:
        ids[each["jobId"], each["type"], each["decision"]].add(each["id"])
    return ids


def notification_lost(evidence):
    for job_id, type, _ in _happened(evidence) - _heard(evidence).keys():
        yield job_id, f"Its {type} never reached the subscriber."


def notification_false(evidence):
    happened = _happened(evidence)
    for (job_id, type, decision), ids in _heard(evidence).items():
        if (job_id, type, decision) not in happened:
            yield job_id, f"The subscriber heard of a {type} ({decision}) that did not happen."
        elif len(ids) > 1:
            yield job_id, f"Its {type} came under {len(ids)} ids, so a repeat looks like news."
