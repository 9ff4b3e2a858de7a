import socket
import ssl
from argparse import Namespace
from ipaddress import ip_network

from phaselib.errors import PhaselibError
from phaselib.library import Library
from phaselib.library.access.sessions import Sessions
from phaselib.web.server_config import LOOPBACK_HOSTS, ServerConfig, check_accounts


def run(arguments: Namespace) -> int:
    config = build_server_config(arguments, Sessions(Library(arguments.library)).is_required())
    from phaselib.web.app import serve  # import Streamlit only after validation

    serve(arguments.library, config)
    return 0


def build_server_config(arguments: Namespace, has_accounts: bool) -> ServerConfig:
    """Validate the host, port, TLS and proxy options, and return the server configuration."""
    host, port, cert, key, proxy = (
        getattr(arguments, name, None) for name in ("host", "port", "cert", "key", "proxy")
    )
    assert isinstance(host, str)
    check_accounts("a proxy" if proxy else host, has_accounts)
    if port is not None and not 0 < port < 2**16:
        raise PhaselibError(f"{port} is not a port. Choose one from 1 to 65535.")
    if host not in LOOPBACK_HOSTS and not (cert or key or proxy):
        raise PhaselibError(
            f"On {host}, passwords and video would cross the network in the clear. Give --cert "
            "and --key, or --proxy with the address of a proxy that has a certificate."
        )
    if cert or key:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(cert or "", key or "", "")
        except OSError as error:
            raise PhaselibError(
                "--cert and --key must be a certificate and its key, as PEM files without a "
                f"password: {error.strerror or error}."
            ) from error
    try:
        proxy = proxy and str(ip_network(proxy, strict=False))
    except ValueError as error:
        raise PhaselibError(f"--proxy needs an IP address, and {proxy} is none.") from error
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port or 0), family=family).close()
    except OSError as error:
        address = f"{host}, port {port}" if port else host
        reason = str(error.strerror).partition(" (")[0]
        raise PhaselibError(f"phaselib cannot listen on {address}: {reason}.") from error
    return ServerConfig(host, port, cert, key, proxy)
