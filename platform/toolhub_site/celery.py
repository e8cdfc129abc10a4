"""The Celery application. A job's state lives in its database row, so Celery only has to wake a worker."""

import ssl
from typing import Any

import redis
from celery import Celery, bootsteps
from django.conf import settings

from toolhub.runtime.bus import REDIS_SECONDS

_PING_SECONDS = 2


class PingRedis(bootsteps.StartStopStep):
    """Makes a worker reconnect when Redis goes silent. Celery itself would wait on the dead connection for ever.

    Celery's connection is busy waiting for jobs, so this pings on another that is opened and closed along with it.
    """

    requires = ("celery.worker.consumer.connection:Connection",)
    _client: redis.Redis | None = None
    _pings: Any = None

    def start(self, consumer: Any) -> None:
        self._client = redis.Redis.from_url(settings.TOOLHUB_REDIS_URL, socket_timeout=REDIS_SECONDS)
        self._client.ping()
        # A Redis error in a timer restarts the consumer.
        self._pings = consumer.timer.call_repeatedly(_PING_SECONDS, self._client.ping)

    def stop(self, consumer: Any) -> None:
        if self._pings:
            self._pings.cancel()
        if self._client:
            self._client.close()

    shutdown = stop


app = Celery("toolhub", include=["toolhub.tasks"], fixups=[])
app.steps["consumer"].add(PingRedis)
app.conf.update(
    broker_url=settings.TOOLHUB_REDIS_URL,
    broker_use_ssl=settings.TOOLHUB_REDIS_URL.startswith("rediss:") and {"ssl_cert_reqs": ssl.CERT_REQUIRED},
    broker_transport_options={
        "global_keyprefix": "toolhub:",
        "socket_timeout": REDIS_SECONDS,
        "socket_connect_timeout": REDIS_SECONDS,
        "socket_keepalive": True,
        "max_retries": 0,
        # Recovery sends again what a dead worker held, so Redis need not keep a copy of each message.
        "ack_emulation": False,
    },
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    task_default_queue="jobs",
    task_ignore_result=True,
    # One more try replaces a pooled connection that a restart of Redis has broken.
    task_publish_retry_policy={"max_retries": 1, "interval_start": 0},
    # Without late acknowledgement, a busy worker would prefetch jobs that an idle worker could run.
    task_acks_late=True,
    worker_cancel_long_running_tasks_on_connection_loss=False,
    worker_prefetch_multiplier=1,
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    worker_proc_alive_timeout=60,
)
