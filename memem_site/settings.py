"""Django's settings. The user's own are in `MEMEM`; look them up when needed, never at import."""

import os
from pathlib import Path

from memem_site.config import Config, load_config, local_time_zone, secret_key, stand_in_config
from memories.errors import MememError

MEMEM: Config
try:
    MEMEM, CONFIG_ERROR = load_config(), ""
except MememError as error:  # `stop`, `status` and `doctor` still run; `database.run_with` refuses the rest
    MEMEM, CONFIG_ERROR = stand_in_config(), str(error)

PACKAGE_DIR = Path(__file__).resolve().parent

DEBUG = False
SECRET_KEY = secret_key(MEMEM.dir)
ALLOWED_HOSTS = ["127.0.0.1", "localhost"]
ROOT_URLCONF = "memem_site.urls"
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
DATA_UPLOAD_MAX_MEMORY_SIZE = 4_000_000
USER_TZ = os.environ.get("TZ")  # Django is about to overwrite it
TIME_ZONE = local_time_zone()
USE_I18N = False

INSTALLED_APPS = [
    "memem_site",
    "memories",
    "mining",
    "recall",
    "hooks",
    "django.contrib.admin.apps.SimpleAdminConfig",  # registers nothing by itself: no users, no schedules
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django_q",
    "ninja",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "django.middleware.common.CommonMiddleware",  # checks the Host, for static files too
    "memem_site.access.size_limit",
    "memem_site.access.content_security_policy",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # Beside the package in a checkout, inside it in a wheel.
        "DIRS": [PACKAGE_DIR / "templates", PACKAGE_DIR.parent / "templates"],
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

# Cookies are shared by every port of 127.0.0.1, so Django's usual names would clash with the user's own sites.
SESSION_COOKIE_NAME = "memem_session"
CSRF_COOKIE_NAME = "memem_csrf"
MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"
LOGIN_URL = "/admin/login/"

STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True

DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": MEMEM.dir / "memem.db",
        "CONN_MAX_AGE": None,
        "OPTIONS": {
            # Taking the write lock up front makes writers queue instead of failing.
            "transaction_mode": "IMMEDIATE",
            "timeout": 30,
            # secure_delete: what the user has memem forget must not linger in free pages.
            # cache_size: each of the server's threads has a cache, and the system caches the file anyway.
            "init_command": "PRAGMA journal_mode=WAL;PRAGMA synchronous=NORMAL;PRAGMA secure_delete=ON;"
            "PRAGMA journal_size_limit=16000000;"
            "PRAGMA cache_size=-200",
        },
    }
}

# A task makes at most two model calls, and the gateway's own timeout must strike first.
TASK_TIMEOUT_SECONDS = int(2 * MEMEM.model_timeout_seconds) + 300
Q_CLUSTER = {
    "name": "memem",
    "orm": "default",
    "workers": 1,
    "poll": 1,
    "guard_cycle": 1,
    "catch_up": False,
    "timeout": TASK_TIMEOUT_SECONDS,
    "retry": 4 * TASK_TIMEOUT_SECONDS,
    "max_attempts": 1,
    "ack_failures": True,
    "save_limit": 100,
    "log_level": "CRITICAL",
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(message)s"}},
    "handlers": {
        name: {"class": "memem_site.logs.StateLog", "filename": f"{name}.log", "formatter": "plain"}
        for name in ("server", "miner")
    },
    "root": {"handlers": ["server"], "level": "WARNING"},
    "loggers": {
        "mining": {"handlers": ["miner"], "level": "INFO", "propagate": False},
        "django": {"handlers": [], "level": "ERROR"},
        "waitress.queue": {"level": "ERROR"},  # a request that waits its turn is no news
    },
}
