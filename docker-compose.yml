# The Procfile's processes, with PostgreSQL and Redis. docs/reference/deploy.md says what goes in .env.
x-ezflow: &ezflow
  build: .
  init: true
  restart: unless-stopped
  environment:
    DATABASE_URL: postgres://ezflow@postgres/ezflow
    # Apart from the URL, so that it needs no percent-encoding.
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    REDIS_URL: redis://redis:6379/0
    EZFLOW_SECRET_KEY: ${EZFLOW_SECRET_KEY:?set it in .env, from `ezflow keygen`}
    EZFLOW_ENCRYPTION_KEYS: ${EZFLOW_ENCRYPTION_KEYS:?set it in .env, from `ezflow keygen`}
    EZFLOW_BASE_URL: ${EZFLOW_BASE_URL:?set it in .env, to the public address}
    # Set this one or the next. EzFlow doesn't start with neither.
    EMAIL_URL:
    EZFLOW_EMAIL_BACKEND:
    EZFLOW_EMAIL_BACKEND_OPTIONS:
    EZFLOW_MAIL_FROM:
    EZFLOW_MAIL_RATE:
    EZFLOW_DKIM_KEY:
    EZFLOW_DKIM_SELECTOR:
    EZFLOW_ALLOWED_NETWORKS:
    EZFLOW_STEP_MODULES:
    EZFLOW_EFFECT_THREADS:
    EZFLOW_KEEP_JOBS_DAYS:
    EZFLOW_KEEP_EVENTS_DAYS:
    EZFLOW_KEEP_DECISIONS_DAYS:
    EZFLOW_METRICS_TOKEN:
    EZFLOW_LOG_FORMAT:
    WEB_CONCURRENCY:
  depends_on:
    release: {condition: service_completed_successfully}
    redis: {condition: service_started}

services:
  release:
    <<: *ezflow
    command: release
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  web:
    <<: *ezflow
    command: web
    ports: ["${EZFLOW_PUBLISH:-127.0.0.1:8000}:8000"]
    healthcheck:
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 10s

  worker:
    <<: *ezflow
    command: worker

  effects:
    <<: *ezflow
    command: effects
    # Running calls end first. The longest timeout that a step may have is an hour.
    stop_grace_period: 61m

  beat:
    <<: *ezflow
    command: beat

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: ezflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      # Over TCP: the socket already answers while the image is still creating the database.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=ezflow]
      interval: 2s
      retries: 30

  redis:
    image: redis:7
    restart: unless-stopped
    # It holds nothing that has to survive.
    command: [redis-server, --save, ""]

volumes:
  database:
