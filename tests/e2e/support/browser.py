"""Publishes the ISO builder as a mirror does, and drives it in Chromium."""

import base64
import contextlib
import functools
import http.server
import json
import os
import re
import shutil
import tarfile
import threading
import zipfile
from pathlib import Path

from guests import TEMPLATE
from harness import BIN, PATIENCE_S, ROOT, run
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select, WebDriverWait

SITE = ROOT / "build/site"
VERSION = re.search(r"project\(ternmq VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
TEMPLATE_NAME = f"ternmq-{VERSION}-template.iso"


def sign(release, key):
    for old in release.glob("SHA256SUMS*"):
        old.unlink()
    run("bash", "-c", 'source "$0" && sign_release "$@"', ROOT / "scripts/signing.sh", release, key.resolve())


def make_release(folder, key, version=VERSION, site=SITE, template=TEMPLATE):
    folder.mkdir()
    with tarfile.open(folder / f"ternmq-{version}-builder.tar.gz", "w:gz", compresslevel=1) as archive:
        archive.add(site, f"ternmq-{version}-builder")
    shutil.copy(template, folder / f"ternmq-{version}-template.iso")
    sign(folder, key)
    return folder


def mirror(url, signer, folder, **options):
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    return run(ROOT / "packaging/mirror/ternmq-mirror", url, signer, folder, env=environment, **options)


@contextlib.contextmanager
def serving(folder, on_request=lambda _path: None):
    class Files(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            on_request(self.path)
            super().do_GET()

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Files, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def start_chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.unhandled_prompt_behavior = "accept"
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    for flag in (
        *["--headless", "--disable-gpu", "--disable-quic", "--disable-component-update", "--disable-dev-shm-usage"],
        "--hide-scrollbars",
        "--host-resolver-rules=MAP other.example 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ):
        options.add_argument(flag)
    driver = webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)
    driver.set_script_timeout(PATIENCE_S)
    return driver


class Page:
    """Elements go by their ids."""

    def __init__(self, driver, url):
        self.driver, self.url = driver, url
        self.downloads = Path("downloads").resolve()
        self.command("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(self.downloads))

    def command(self, name, **parameters):
        return self.driver.execute_cdp_cmd(name, parameters)

    def open(self, fragment="", width=1280, scheme="light"):
        self.driver.get("about:blank")
        self.forget()
        self.command("Emulation.setDeviceMetricsOverride", width=width, height=800, deviceScaleFactor=1, mobile=False)
        self.command("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.driver.get(self.url + fragment)
        self.find("hosts")

    def forget(self):
        for log in ("browser", "performance"):
            self.driver.get_log(log)

    def script(self, body, *arguments):
        return self.driver.execute_script(body, *arguments)

    def until(self, condition):
        with contextlib.suppress(Exception):
            return WebDriverWait(self.driver, PATIENCE_S, 0.02).until(lambda _: condition())
        raise AssertionError((self.script("return document.body.innerText"), self.driver.get_log("browser")))

    def find(self, name):
        return self.until(lambda: self.script("return document.getElementById(arguments[0])", name))

    def all(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def text(self, name):
        """Once it is no longer being worked out."""
        self.until(lambda: self.find(name).get_attribute("aria-busy") is None)
        return self.find(name).text

    def value(self, name):
        return self.find(name).get_property("value")

    def click(self, *names):
        for name in names:
            self.until(lambda name=name: self.find(name).is_enabled())
            self.find(name).click()

    def type(self, name, text):
        self.find(name).send_keys(webdriver.Keys.CONTROL, "a", webdriver.Keys.NULL, text or webdriver.Keys.DELETE)

    def choose(self, name, value):
        Select(self.find(name)).select_by_value(value)

    def give(self, name, *paths):
        self.find(name).send_keys("\n".join(str(Path(it).resolve()) for it in paths))

    def next(self, to):
        self.click("next")
        self.find(to)

    def to_certificates(self, hosts="broker.example.com"):
        self.type("hosts", hosts)
        self.next("made")

    def download(self, button, name):
        self.click(button)
        self.until(lambda: (self.downloads / name).exists() and not list(self.downloads.glob("*.crdownload")))
        return (self.downloads / name).rename(name)

    def build(self, name="ternmq"):
        """Returns the ISO, and unpacks the other archive into keys/."""
        self.click("build")
        iso = self.download("save-iso", f"{name}.iso")
        zipfile.ZipFile(self.download("save-keys", f"{name}-keys.zip")).extractall("keys")
        return iso

    def requests(self):
        events = [json.loads(it["message"])["message"] for it in self.driver.get_log("performance")]
        sent = [it["params"]["request"] for it in events if it["method"] == "Network.requestWillBeSent"]
        return {(it["method"], it["url"]) for it in sent}

    def picture(self):
        clip = self.command("Page.getLayoutMetrics")["cssContentSize"] | {"scale": 1}
        return base64.b64decode(self.command("Page.captureScreenshot", captureBeyondViewport=True, clip=clip)["data"])

    def axe_violations(self):
        if not self.script("return 'axe' in window"):
            self.command(
                "Runtime.evaluate", expression=(ROOT / "web/builder/node_modules/axe-core/axe.min.js").read_text()
            )
        found = self.script("return axe.run({resultTypes: ['violations'], preload: false}).then(it => it.violations)")
        return [(it["id"], node["html"]) for it in found for node in it["nodes"]]
