"""Sessions stored under a hash of their cookie, so that a backup holds no working login."""

import hashlib
from typing import Any

from django.contrib.auth import BACKEND_SESSION_KEY, SESSION_KEY
from django.contrib.sessions.backends import db
from django.contrib.sessions.models import Session

from workflows.db import clock
from workflows.db.pooling import in_chunks


def _digest(session_key: str | None) -> str:
    # Django's column holds 40 characters.
    return hashlib.sha256(str(session_key).encode()).hexdigest()[:40]


class SessionStore(db.SessionStore):
    def _get_session_from_db(self) -> Any:
        live = self.model.objects.filter(expire_date__gt=clock.now())
        session = live.filter(session_key=_digest(self.session_key)).first()
        if session is None:
            self._session_key = None
        return session

    def create_model_instance(self, data: dict[str, Any]) -> Any:
        session = super().create_model_instance(data)
        session.session_key = _digest(session.session_key)
        return session

    def exists(self, session_key: str) -> bool:
        return super().exists(_digest(session_key))

    def delete(self, session_key: str | None = None) -> None:
        super().delete(_digest(session_key or self.session_key))


def end_sessions(user: Any, backend: str) -> None:
    """Delete the sessions in which `user` logged in through `backend`. It reads every session."""
    decode, ended = SessionStore().decode, []
    for session in in_chunks(Session.objects.filter(expire_date__gt=clock.now())):
        data = decode(session.session_data)
        if (data.get(SESSION_KEY), data.get(BACKEND_SESSION_KEY)) == (str(user.pk), backend):
            ended.append(session.pk)
    Session.objects.filter(pk__in=ended).delete()
