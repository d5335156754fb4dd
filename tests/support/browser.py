"""Headless Chromium, driven through its DevTools pipe."""

import base64
import json
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from support import wait_until

NAMED_KEYS = {"Enter": {"text": "\r"}, "PageDown": {"windowsVirtualKeyCode": 34}}
FLAGS = ("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update", "--disable-dev-shm-usage",
         "--host-resolver-rules=MAP * ~NOTFOUND", "--remote-debugging-pipe", "--disable-smooth-scrolling")


class Browser:
    """One tab. `problems` collects its exceptions and logged errors, `requests` what it loaded."""

    def __init__(self, width=1400, height=800):
        chromium = shutil.which("chromium") or shutil.which("chromium-browser")
        if not chromium:
            raise unittest.SkipTest("chromium is not installed")
        self.profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", chromium, *FLAGS,
             *(["--no-sandbox"] if os.geteuid() == 0 else []), f"--user-data-dir={self.profile.name}"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self.buffer, self.last_id, self.session = b"", 0, {}
        self.problems, self.requests, self.loaded = [], [], False
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)
        self.resize(width, height)

    def resize(self, width, height):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height,
                  deviceScaleFactor=1, mobile=False)

    def close(self):
        self.process.communicate(timeout=60)  # It exits when the pipe closes.
        self.profile.cleanup()

    def receive(self):
        while b"\0" not in self.buffer:
            data = self.process.stdout.read(1 << 20)
            assert data, "chromium exited"
            self.buffer += data
        text, self.buffer = self.buffer.split(b"\0", 1)
        message = json.loads(text)
        match message.get("method"):
            case "Runtime.exceptionThrown" | "Log.entryAdded":
                self.problems.append(message["params"])
            case "Network.requestWillBeSent":
                self.requests.append(message["params"]["request"]["url"])
            case "Page.loadEventFired":
                self.loaded = True
        return message

    def call(self, method, **params):
        self.last_id += 1
        request = {"id": self.last_id, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        while (reply := self.receive()).get("id") != self.last_id:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def open(self, path, fragment=""):
        for url in ("about:blank", Path(path).resolve().as_uri() + fragment):
            self.problems, self.requests, self.loaded = [], [], False
            self.call("Page.navigate", url=url)
            while not self.loaded:
                self.receive()

    def reload(self):
        # The page saves its state a moment after a change, which is sooner than a user can reload.
        self.evaluate("setTimeout(() => window.settled = true, 150)")
        self.wait_for("window.settled")
        self.loaded = False
        self.call("Page.reload")
        while not self.loaded:
            self.receive()

    def wait_for(self, condition):
        wait_until(lambda: self.evaluate(condition))

    def evaluate(self, expression):
        """The value of a JavaScript expression, once pending events have been handled and drawn."""
        reply = self.call("Runtime.evaluate", returnByValue=True, awaitPromise=True, expression=(
            f"new Promise((go) => requestAnimationFrame(() => setTimeout(go))).then(() => {expression})"))
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def texts(self, selector):
        return self.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})].map((e) => e.textContent)")

    def press(self, *keys):
        for key in keys:
            text = {"text": key} if len(key) == 1 else NAMED_KEYS.get(key, {})
            self.call("Input.dispatchKeyEvent", type="keyDown", key=key, **text)
            self.call("Input.dispatchKeyEvent", type="keyUp", key=key)
        self.evaluate("0")

    def click(self, selector, text="", count=1, offset=20):
        """Clicks, with the mouse, the first match that holds the text, near its left end."""
        point = self.evaluate(f"""{{
            const node = [...document.querySelectorAll({json.dumps(selector)})]
                .find((e) => e.textContent.includes({json.dumps(text)}));
            node.scrollIntoView({{ block: "nearest" }});
            const box = node.getBoundingClientRect();
            return {{ x: box.left + Math.min(box.width / 2, {offset}), y: box.top + box.height / 2 }};
        }}""")
        for number in range(1, count + 1):
            for kind in ("mousePressed", "mouseReleased"):
                self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=number, **point)
            self.evaluate("0")

    def screenshot(self, path):
        self.evaluate("0")
        Path(path).write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))
