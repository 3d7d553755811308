"""Debian's Chromium, driven by Playwright."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from support.tools import need


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=need("chromium"))
        try:
            yield browser
        finally:
            browser.close()


def sign_in(page, token):
    page.goto("/sign-in")
    page.get_by_label("Token").fill(token)
    with page.expect_navigation():
        page.keyboard.press("Enter")
