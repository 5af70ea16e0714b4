"""A running `stowage ui` with its page, and the steps that a user takes there."""

import subprocess

from playwright.sync_api import expect

from tests.support.maps import start


class Console:
    """At the end, the page must have raised no error, broken no policy, and asked for nothing from elsewhere."""

    def __init__(self, page, folder, flags, env):
        self.page, self._stderr = page, folder / "stderr"
        with self._stderr.open("a") as stderr:
            self.process = start("ui", *flags, stdout=subprocess.PIPE, stderr=stderr, text=True, env=env)
        self.connection = page.get_by_role("status", name="Connection")
        self.alerts, self.dialog = page.get_by_role("alert"), page.get_by_role("dialog")
        self.title, self.view = page.get_by_role("heading", level=1), page.get_by_role("main")
        self._errors, self._requests = [], []
        page.on("pageerror", lambda error: self._errors.append(error.stack))
        page.on("console", lambda message: self._errors.append(message.text))
        page.on("request", lambda request: self._requests.append(request.url))

    def __enter__(self):
        self.address = self.process.stdout.readline().strip()
        assert self.address, self._stderr.read_text()
        self.page.goto(self.address)
        return self

    def __exit__(self, *_):
        self.page.close()
        with self.process:
            self.process.kill()
        # The browser itself reports each refusal and each lost connection, which tests cause on purpose.
        errors = [text for text in self._errors if not text.startswith("Failed to load resource")]
        assert not errors, errors
        assert all(url.startswith(self.address) for url in self._requests), self._requests
        assert "Traceback" not in (stderr := self._stderr.read_text()), stderr

    def go(self, *path):
        self.page.goto(f"{self.address}#/{'/'.join(path)}")
        return self

    def card(self, name):
        return self.page.get_by_role("region", name=name, exact=True)

    def link(self, name):
        return self.page.get_by_role("link", name=name, exact=True)

    def button(self, name):
        return self.view.get_by_role("button", name=name, exact=True)

    def press(self, *keys):
        """Returns what has the focus afterwards."""
        for key in keys:
            self.page.keyboard.press(key)
        return self.page.locator(":focus")

    def search(self, text):
        self.press("/")
        self.page.keyboard.type(text)

    def plan(self, button, **fields):
        """Opens an action's dialog, and fills in its fields by their labels."""
        self.button(button).click()
        for label, value in fields.items():
            self.dialog.get_by_label(label).fill(value)
        if fields:
            self.dialog.get_by_role("button", name="Show plan").click()
        return self.card("Plan")

    def confirm(self, button):
        self.dialog.get_by_role("button", name=button, exact=True).click()

    def act(self, button):
        expect(self.plan(button)).to_be_visible()
        self.confirm(button)
        expect(self.dialog).to_be_hidden()

    def overflowing(self):
        """The text of the elements that reach past the window's edge, or whose text is cut off."""
        return self.page.evaluate(
            """() => [...document.querySelectorAll("body *:not(svg, svg *, input)")]
                .filter((each) => each.checkVisibility())
                .filter((each) => each.getBoundingClientRect().right > innerWidth
                    || each.scrollWidth > each.clientWidth + 1)
                .map((each) => each.cloneNode().outerHTML + each.textContent.slice(0, 60))"""
        )
