"""The settings that no environment changes, and the defaults of those that it does.

Alone they reach no database and write no file, which is what `ezflow validate` runs on.
"""

import ezflow

INSTALLED_APPS = [
    *ezflow.APPS,
    "ezflow.accounts.admin_config.MemberAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "rest_framework",
    "drf_spectacular",
    "drf_spectacular_sidecar",
]

MIDDLEWARE = [
    "ezflow.server.https.presume_https",
    "django.middleware.security.SecurityMiddleware",
    "csp.middleware.CSPMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "ezflow.conf.logs.access_log",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "ezflow.server.error_pages.explain_wrong_method",
    "ezflow.accounts.login.ClosePasswordRoutes",
    "ezflow.accounts.login_throttle.LoginThrottle",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]

ROOT_URLCONF = "ezflow.server.site_urls"
# Links come from EZFLOW_BASE_URL, never from the Host header, so any proxy or probe may call.
ALLOWED_HOSTS = ["*"]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
# Django holds the fields of a multipart webhook, such as an inbound mail, to this.
DATA_UPLOAD_MAX_MEMORY_SIZE = 10 * 1024 * 1024

SESSION_ENGINE = "ezflow.accounts.sessions"
AUTHENTICATION_BACKENDS = [
    "ezflow.accounts.backends.PasswordBackend",
    "ezflow.accounts.backends.SingleSignOnBackend",
]
CSRF_FAILURE_VIEW = "ezflow.server.error_pages.csrf_failure"
LOGIN_URL = "login"
LOGIN_REDIRECT_URL = "home"
LOGOUT_REDIRECT_URL = "login"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]

# For every page that has no policy of its own.
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        **{f"{kind}-src": ["'self'"] for kind in ("script", "style", "connect")},
        "img-src": ["'self'", "data:"],
        **{name: ["'none'"] for name in ("default-src", "base-uri", "frame-ancestors")},
        "form-action": ["'self'"],
    }
}
# They ask for HSTS on subdomains and for its preloading, which would bind sites that aren't ours.
SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]

STATIC_URL = "/static/"
# Files are served from the installed packages, so a deploy has no collectstatic step.
WHITENOISE_USE_FINDERS = True

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"redacting": {"class": "ezflow.conf.logs.RedactingFormatter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "redacting"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        **{name: {"level": "INFO"} for name in ("ezflow", "approvals", "waits", "workflows")},
        "django": {"handlers": [], "level": "WARNING"},
        # They say "ready" and little else. Celery's other loggers report every task.
        "celery.apps": {"level": "INFO"},
        "gunicorn.error": {"level": "INFO"},
        # Without an exception it only repeats the access log.
        "django.request": {"filters": [lambda record: bool(record.exc_info)]},
        # It warns whenever a request waits for a thread.
        "waitress.queue": {"level": "ERROR"},
    },
}

# The tag of the system checks that matter to a process that serves no page.
ENGINE_CHECKS = "ezflow_engine"

TURNS_QUEUE = "ezflow"
EFFECTS_QUEUE = ezflow.TASK_ROUTES["ezflow.effects"]["queue"]

CELERY_BROKER_URL = "memory://localhost"
CELERY_BROKER_TRANSPORT_OPTIONS: dict[str, float] = {"polling_interval": 0.01}
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = True
CELERY_TASK_DEFAULT_QUEUE = TURNS_QUEUE
CELERY_TASK_ROUTES = ezflow.TASK_ROUTES | {"ezflow.password_resets": {"queue": EFFECTS_QUEUE}}
CELERY_TASK_IGNORE_RESULT = True
# The sweep makes up for a lost message, so no publisher waits for the broker.
CELERY_TASK_PUBLISH_RETRY = False
CELERY_WORKER_CONSUMER = "ezflow.server.broker_recovery:NoBackoffConsumer"
CELERY_WORKER_POOL = "threads"
CELERY_WORKER_CONCURRENCY = 4
# Messages are tiny and coalesced. Any limit would make a threads pool stall between polls.
CELERY_WORKER_PREFETCH_MULTIPLIER = 0
CELERY_WORKER_TIMER_PRECISION = 0.05
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
# No task of ours is affected, but Celery warns at each lost connection until this is set.
CELERY_WORKER_CANCEL_LONG_RUNNING_TASKS_ON_CONNECTION_LOSS = True
CELERY_WORKER_REDIRECT_STDOUTS = False
# Without this Celery reconnects to the database for every task.
CELERY_DB_REUSE_MAX = 100_000
CELERY_BEAT_SCHEDULER = "ezflow.server.broker_recovery:NoBackoffScheduler"
CELERY_BEAT_SCHEDULE = ezflow.BEAT_SCHEDULE | {
    "ezflow.unfreeze": {"task": "ezflow.unfreeze", "schedule": 3.0},
}

EZFLOW_ALLOWED_NETWORKS: list[str] = []
EZFLOW_BASE_URL = "http://127.0.0.1:8000"
EZFLOW_CELERY_APP = "ezflow.server.celery.app"
EZFLOW_DATA_DIR = ""
EZFLOW_DKIM_KEY = ""
EZFLOW_DKIM_SELECTOR = "ezflow"
EZFLOW_EFFECT_THREADS = 64
EZFLOW_EMAIL_BACKEND = ""
EZFLOW_EMAIL_BACKEND_OPTIONS: dict[str, object] = {}
EZFLOW_EMAIL_URL = ""
EZFLOW_ENCRYPTION_KEYS: list[str] = []
EZFLOW_KEEP_DECISIONS_DAYS = 3650
EZFLOW_KEEP_EVENTS_DAYS = 30
EZFLOW_KEEP_JOBS_DAYS = 90
EZFLOW_LOG_FORMAT = "text"
EZFLOW_MAILBOX = False
EZFLOW_MAIL_FROM = "ezflow@localhost"
EZFLOW_MAIL_RATE = ""
EZFLOW_MAX_WAITING_CALLS: int | None = None
EZFLOW_METRICS_TOKEN = ""
EZFLOW_NUDGE = True
EZFLOW_OIDC_CLIENT_ID = ""
EZFLOW_OIDC_CLIENT_SECRET = ""
EZFLOW_OIDC_ISSUER = ""
EZFLOW_PASSWORD_LOGIN = True
EZFLOW_REDIS_URL = ""
EZFLOW_STEP_MODULES: list[str] = []
