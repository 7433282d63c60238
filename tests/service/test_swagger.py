import json

from playwright.sync_api import expect, sync_playwright

from tests.support.servers import find_program
from tests.support.service import Service

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def execute(page, path):
    """Send a route's example unedited, and return the reply that the page shows."""
    block = page.locator(f'.opblock-post:has([data-path="{path}"])')
    block.locator(".opblock-summary-control").click()
    expect(block.locator("textarea.body-param__text")).to_contain_text("titanic")
    block.get_by_role("button", name="Execute").click()
    shown = block.locator(".live-responses-table tbody")
    assert shown.locator(".response-col_status").inner_text(timeout=90_000) == "200"
    return json.loads(shown.locator(".highlight-code pre").inner_text())


def test_the_examples_train_and_predict_offline_with_a_key(tmp_path):
    chromium, outside = find_program("chromium"), []
    with Service(tmp_path / "data", api_keys="secret") as service, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page()
        page.route(
            lambda url: not url.startswith(service.url), lambda route: outside.append(route) or route.abort()
        )
        page.goto(service.url)
        page.get_by_role("button", name="Authorize", exact=True).click()
        page.locator(".auth-container input").fill("secret")
        page.locator(".auth-container button[type=submit]").click()
        page.locator(".auth-container").get_by_role("button", name="Close").click()
        assert execute(page, "/train")["model"] == "titanic:1"
        shown = execute(page, "/predict")
        assert shown["model"] == "titanic:1" and all(0 < p < 1 for p in shown["probabilities"])
        expect(page.locator(".errors-wrapper")).to_have_count(0)
    assert outside == []
