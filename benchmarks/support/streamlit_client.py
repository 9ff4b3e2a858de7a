"""A client that requests pages over Streamlit's websocket protocol, and renders nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import httpx
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from websockets.sync.client import ClientConnection, connect
from websockets.typing import Subprotocol

from benchmarks.support.server import OWNER_COOKIE
from phaselib.web.context import SESSION_COOKIE

_ENDS = (ForwardMsg.FINISHED_SUCCESSFULLY, ForwardMsg.FINISHED_FRAGMENT_RUN_SUCCESSFULLY)


@dataclass
class Tab:
    socket: ClientConnection
    polls_s: dict[str, float] = field(default_factory=dict)
    """The parts of the page that refresh themselves, and how often."""
    _request: BackMsg = field(default_factory=BackMsg)

    def open(self, page: str, query: str = "") -> bytes:
        """Return all messages that the server sends for a page."""
        self._request, self.polls_s = BackMsg(), {}
        self._request.rerun_script.page_name = "" if page == "home" else page
        self._request.rerun_script.query_string = query
        return self._run()

    def poll(self, fragment: str) -> bytes:
        self._request.rerun_script.fragment_id = fragment
        self._request.rerun_script.is_auto_rerun = True
        return self._run()

    def _run(self) -> bytes:
        self.socket.send(self._request.SerializeToString())
        received = b""
        while True:
            message = ForwardMsg.FromString(sent := self.socket.recv(120, decode=False))
            received += sent
            kind = message.WhichOneof("type")
            if kind == "navigation":  # a full run, which a fragment can also trigger
                self.polls_s = {}
                self._request.rerun_script.page_script_hash = message.navigation.page_script_hash
            elif kind == "auto_rerun":
                self.polls_s[message.auto_rerun.fragment_id] = message.auto_rerun.interval
            elif kind == "script_finished" and message.script_finished in _ENDS:
                return received


class StreamlitClient(httpx.Client):
    def __init__(self, url: str, token: str | None = None) -> None:
        cookies = {"Cookie": f"{SESSION_COOKIE}={token}" if token else OWNER_COOKIE}
        super().__init__(base_url=url, headers=cookies, timeout=120, trust_env=False)
        self._cookies_sent = cookies

    @contextmanager
    def open_tab(self) -> Iterator[Tab]:
        address = str(self.base_url.copy_with(scheme="ws", path="/_stcore/stream"))
        with connect(
            address,
            subprotocols=[Subprotocol("streamlit")],
            additional_headers=self._cookies_sent,
            max_size=None,
            proxy=None,
        ) as socket:
            yield Tab(socket)


def fetch_token(url: str, name: str, password: str) -> str:
    with StreamlitClient(url) as visitor:
        return visitor.post("/login", data={"name": name, "password": password}).cookies[
            SESSION_COOKIE
        ]
