"""Times the ISO builder from the click to the last screen. Usage: builder_click.py URL."""

import os
import shutil
import statistics
import sys

from selenium import webdriver
from selenium.webdriver.chrome.service import Service

RUNS = 9
# A fresh page makes its CA after the click, which is the slowest case.
MEASURE = """
const found = async (selector) => {
  while (!document.querySelector(selector)) await new Promise((done) => setTimeout(done));
  return document.querySelector(selector);
};
await found("#release .good");
document.querySelector("#view-advanced").click();
const start = performance.now();
document.querySelector("#build").click();
await found("#save-iso");
await new Promise(requestAnimationFrame);
return performance.now() - start;
"""


def measure_ms(url: str) -> float:
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or "chromium"
    options.arguments.extend(["--headless", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost"])
    options.arguments.extend(["--no-sandbox"] * (os.geteuid() == 0))
    with webdriver.Chrome(service=Service(shutil.which("chromedriver") or "chromedriver"), options=options) as browser:
        browser.get(url)
        return float(browser.execute_script(f"return (async () => {{{MEASURE}}})()"))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    times = [measure_ms(sys.argv[1]) for _ in range(RUNS)]
    print(f"median {statistics.median(times):.0f} ms, from {min(times):.0f} to {max(times):.0f}, in {RUNS} browsers")
