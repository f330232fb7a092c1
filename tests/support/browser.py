"""Real Chromium, which must log no error and ask no other host for anything."""

import os
from contextlib import closing, contextmanager
from unittest import mock

from django.db import connection
from playwright.sync_api import sync_playwright

from tests.support.tools import program, require

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@contextmanager
def logged_in(home, **options):
    chromium = require(program("chromium", "chromium-browser", "google-chrome"), "Chromium")
    link = home.json("open", "--print")["url"]
    site = link.partition("/admin/")[0]
    complaints = []
    # Playwright keeps an event loop in this thread, beside which Django opens a database connection only if told to.
    allow_queries = mock.patch.dict(os.environ, DJANGO_ALLOW_ASYNC_UNSAFE="1")
    with sync_playwright() as playwright, allow_queries, closing(connection):
        browser = playwright.chromium.launch(executable_path=chromium, args=_QUIET)
        page = browser.new_page(base_url=site, viewport={"width": 1360, "height": 900}, **options)
        page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("request", lambda each: each.url.startswith((site, "data:")) or complaints.append(each.url))
        page.goto(link)
        yield page
        browser.close()
    assert complaints == []
