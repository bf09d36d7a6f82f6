"""The builder's views: their state, the playground, the keyboard, widths, colours and languages."""

import json
import re
from pathlib import Path

import pytest
from harness import ROOT, ctl
from selenium.webdriver import ActionChains, Keys

pytestmark = pytest.mark.release

CATALOGUES = {it.stem: json.loads(it.read_text()) for it in (ROOT / "web/builder/public/languages").iterdir()}
MARK = "return document.getElementById('translated')?.textContent"


def test_both_views_edit_one_state_and_bad_input_is_explained(page):
    page.type("hosts", "https://example.com 999.1.1.1")
    page.type("address", "203.0.113.7")
    page.click("next")
    assert page.text("notes").count("is neither a host name nor") == 2
    assert '"203.0.113.7"' in page.text("notes")
    page.type("address", "203.0.113.7/24")
    page.to_certificates()
    page.type("device", "a/b Server dashboard")
    page.click("next")
    assert re.findall("“(.*?)”", page.text("notes")) == ["a/b", "Server", "dashboard"]
    page.type("device", "lamp")
    page.click("view-advanced", "section-network")
    assert page.value("network.address") == "203.0.113.7/24"
    page.type("network.gateway", "203.0.113.1")
    page.type("search", "MAX_inflight")
    assert [it.text for it in page.all("#sections label")] == ["in_flight_max"]
    assert "From 1 to 65535" in page.text("limits.in_flight_max-help")
    page.type("limits.in_flight_max", "70000")
    assert "65535" in page.text("notes")
    page.type("limits.in_flight_max", "9")
    assert "is valid" in page.text("notes")
    page.click("view-simple")
    assert page.value("gateway") == "203.0.113.1"
    page.click("view-advanced")
    assert "in_flight_max = 9\n" in ctl("config", "show", page.build()).stdout


def open_everything(page):
    page.click("view-advanced", "section-rule", "rule.add", "section-bridge", "bridge.add", "bridge.0.inner.add")
    page.type("search", ".")


def test_the_advanced_view_has_every_setting_with_its_help(page):
    open_everything(page)
    rows = re.findall(r"(?m)^\| `(\w+)` \|.*\| (.*) \|$", ctl("config", "reference").stdout)
    shown = page.script("return [...document.querySelectorAll('#sections .field')].map(it => it.textContent)")
    assert len(shown) == len(rows) > 100
    for name, meaning in rows:
        assert any(it.startswith(name) and meaning.replace("`", "") in it for it in shown), name


def test_the_playground_runs_the_rules_and_names_the_one_that_refuses(page):
    page.click("view-advanced", "section-rule", "rule.add")
    page.choose("rule.0.effect", "deny")
    page.type("rule.0.subscribe", "devices/+/secret")
    page.click("view-try")

    def act(button, **typed):
        before = len(page.all("#events [data-kind]"))
        for name, text in typed.items():
            page.type(name, text)
        page.click(button)
        return " | ".join(it.text.replace("\n", " ") for it in page.all("#events [data-kind]")[: -before or None])

    page.choose("role", "service")
    assert act("connect", identity="board") == "board (1) is connected. service"
    assert "may not subscribe to #" in act("subscribe", filter="#")
    assert "subscribed to devices/#" in act("subscribe", filter="devices/#")
    page.choose("role", "device")
    act("connect", identity="lamp")
    assert "board (1) received a message on devices/lamp/t. <b>1</b>" in act(
        "publish", topic="devices/lamp/t", payload="<b>1</b>"
    )
    assert re.fullmatch(
        r"lamp \(2\) may not publish to devices/other/t\. no rule[^|]*", act("publish", topic="devices/other/t")
    )
    said = act("publish", topic="devices/lamp/secret")
    assert re.search(r"board \(1\) may not receive .*deny.*devices/\+/secret", said)
    assert "received" not in said
    assert re.search("is disconnected.*wildcard", act("publish", topic="a/+"))
    assert page.text("client") == "board (1)"
    assert page.text("qemu").startswith("qemu-system-x86_64 ")


def test_the_playground_answers_on_a_listener_with_qos_0_and_tells_a_request_from_a_refusal(page):
    page.click("view-advanced", "section-listener", "section-access")
    page.type("listener.0.qos_max", "0")
    page.choose("access.conceal_refusals", "true")
    page.click("view-try")
    page.choose("role", "operator")
    page.click("connect", "publish")
    page.type("topic", "$ternmq/console")
    page.click("publish")
    kinds = [it.get_attribute("data-kind") for it in page.all("#events [data-kind]")]
    assert sorted(kinds) == ["connected", "publishRefused", "published", "received"]


def test_the_keyboard_alone_leads_to_the_iso(page):
    def press(*keys):
        ActionChains(page.driver).send_keys(*keys).perform()

    def tab_to(name):
        page.until(page.find(name).is_enabled)
        for _ in range(12):
            if page.driver.switch_to.active_element != page.find(name):
                press(Keys.TAB)
        assert page.driver.switch_to.active_element == page.find(name)

    for name, keys in [
        ("hosts", "example.com" + Keys.ENTER),
        ("made", Keys.DOWN),
        ("dropped", Keys.UP),
        ("device", Keys.ENTER),
        ("build", Keys.SPACE),
        ("save-iso", Keys.ENTER),
    ]:
        tab_to(name)
        press(keys)
    page.until((page.downloads / "ternmq.iso").exists)


def every_screen(page, is_brief):
    page.click("next")
    yield "where"
    page.to_certificates()
    page.click("passwords")
    yield "certificates"
    page.click("dropped")
    page.give("drop", "server.crt", "sensor.key", "ca.crt")
    yield "drop"
    page.click("made")
    page.next("image-name")
    yield "name"
    page.click("build")
    page.find("save-iso")
    yield "done"
    page.click("view-try", "connect", "subscribe", "publish")
    yield "try"
    open_everything(page)
    page.click("as-text")
    if is_brief:
        page.type("search", "addr")
    yield "advanced"


@pytest.mark.parametrize(
    ("width", "scheme", "language"),
    [
        (1280, "light", "en"),
        *(pytest.param(*it, marks=pytest.mark.long) for it in [(320, "dark", "de"), (375, "light", "ar")]),
    ],
)
def test_axe_finds_nothing_and_nothing_is_wider_than_the_screen(page, width, scheme, language):
    """Leaves a picture of each screen in the test's folder."""
    page.open(f"#{language}", width, scheme)
    for screen in every_screen(page, is_brief=language == "en"):
        page.until(lambda: not page.all("[aria-busy]"))
        assert page.axe_violations() == [], screen
        assert page.script("return document.documentElement.scrollWidth") <= width, screen
        Path(f"{screen}.png").write_bytes(page.picture())


def test_fifteen_catalogues_have_the_same_messages_and_blanks():
    def blanks(catalogue):
        return {name: sorted(re.findall(r"\{\d\}", text)) for name, text in catalogue.items()}

    assert len(CATALOGUES) == 15
    for code, catalogue in CATALOGUES.items():
        assert blanks(catalogue) == blanks(CATALOGUES["en"]), code


def test_each_language_keeps_what_was_typed_and_says_that_a_model_translated_it(page):
    page.type("hosts", "example.com")
    assert page.all("#translated") == []
    for code in sorted(CATALOGUES.keys() - {"en"}):
        page.choose("language", code)
        page.until(lambda code=code: page.script(MARK) == CATALOGUES[code]["translated"])
        assert page.script("return [document.documentElement.lang, document.dir == 'rtl']") == [code, code == "ar"]
    assert page.value("hosts") == "example.com"
