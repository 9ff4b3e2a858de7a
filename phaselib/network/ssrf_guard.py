"""A guard against server-side request forgery (SSRF) into the hospital's own network.

An audit hook checks the address that a socket is about to connect to. The check therefore covers
every redirect, DNS rebinding, and any library written in Python.
"""

import ipaddress
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from phaselib.errors import PhaselibError

_NAT64_NETWORK = ipaddress.ip_network("64:ff9b::/96")
_Endpoints = set[tuple[str, int | None]]
_active_guards: list[tuple[_Endpoints, list[str]]] = []


def is_public(address: str) -> bool:
    """Return whether `address` is a global unicast IP address.

    An IPv6 address that embeds an IPv4 address is classified by the embedded one.

    >>> [is_public(ip) for ip in ("::1", "::ffff:127.0.0.1", "2002:7f00:1::", "192.0.2.1")]
    [False, False, False, False]
    """
    ip_address = ipaddress.ip_address(address)
    if isinstance(ip_address, ipaddress.IPv6Address):
        nat64_address = (
            ipaddress.IPv4Address(int(ip_address) % 2**32) if ip_address in _NAT64_NETWORK else None
        )
        if not (
            embedded_address := ip_address.ipv4_mapped or ip_address.sixtofour or nat64_address
        ):
            return ip_address.is_global and not (
                ip_address.is_multicast or ip_address.is_reserved or ip_address.is_site_local
            )
        ip_address = embedded_address
    return ip_address.is_global and not ip_address.is_multicast


@contextmanager
def block_private_addresses(allowed_hosts: Sequence[str]) -> Iterator[None]:
    """Within the block, let all threads connect only to public addresses and `allowed_hosts`.

    Starting a subprocess is blocked too.

    Raises:
        PhaselibError: The block failed with a `PhaselibError` after a connection was blocked.
    """
    endpoints: _Endpoints = set()
    for host in (urlsplit(f"//{name}") for name in allowed_hosts):
        with suppress(OSError):  # a host that does not resolve allows no address
            endpoints |= {
                (str(address_info[4][0]), host.port)
                for address_info in socket.getaddrinfo(host.hostname, None)
            }
    _install_audit_hook()
    blocked_addresses: list[str] = []
    _active_guards.append((endpoints, blocked_addresses))
    try:
        yield
    except PhaselibError as error:
        if not blocked_addresses:
            raise
        raise PhaselibError(
            "This link leads to a private address. An administrator can list its host on Admin."
        ) from error
    finally:
        _active_guards.pop()


@cache
def _install_audit_hook() -> None:
    # Block the import of curl_cffi, whose native sockets bypass the audit hook.
    sys.modules["curl_cffi"] = None  # type: ignore[assignment]
    sys.addaudithook(_check_address)


def _check_address(event: str, arguments: tuple[Any, ...]) -> None:
    if _active_guards and event == "subprocess.Popen":
        raise PermissionError("Subprocesses are blocked, since they would bypass the SSRF guard.")
    if _active_guards and event == "socket.connect":
        endpoints, blocked_addresses = _active_guards[-1]
        address, port = str(arguments[1][0]), arguments[1][1]
        # a host name is blocked, since the socket would resolve it again
        with suppress(ValueError):
            if endpoints & {(address, None), (address, port)} or is_public(address):
                return
        blocked_addresses.append(address)
        raise PermissionError(f"{address} is private.")
