"""A page's connection to its server, with messages that a test can hold up."""

from app_server import wait_until


class HeldLine:
    """It takes effect from the page's next load on."""

    def __init__(self, page):
        self._page = page
        self._held = {}
        page.route_web_socket("**/stream", self._connect)

    def _connect(self, browser):
        self._ends = {"replies": browser, "requests": browser.connect_to_server()}
        browser.on_message(lambda message: self._pass("requests", message))
        self._ends["requests"].on_message(lambda message: self._pass("replies", message))

    def _pass(self, kind, message):
        if kind in self._held:
            self._held[kind].append(message)
        else:
            self._ends[kind].send(message)

    def hold_a_reply(self):
        """Have the card ask, then hold up the reply and every later message in either direction."""

        def has_come():
            self._page.evaluate("0")  # Playwright hands over messages only during a call.
            return any(b'"replyTo"' in message for message in self._held["replies"])

        self._held["replies"] = []
        self._page.evaluate("dispatchEvent(new Event('focus'))")
        wait_until(has_come)
        self._held["requests"] = []

    def deliver_replies(self):
        self._deliver("replies")

    def deliver_requests(self):
        self._deliver("requests")

    def _deliver(self, kind):
        while self._held[kind]:
            self._ends[kind].send(self._held[kind].pop(0))
        del self._held[kind]
