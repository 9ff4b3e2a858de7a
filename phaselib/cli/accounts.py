import datetime
import getpass
import json
import sys
from argparse import Namespace

from phaselib.cli.output import print_columns
from phaselib.errors import PhaselibError
from phaselib.library import Library, View
from phaselib.library.access.accounts import generate_temporary_password
from phaselib.serialization import serialize


def run(arguments: Namespace) -> int:
    view = View(Library(arguments.library))
    accounts, action = view.accounts, arguments.action
    if action == "add":
        password = _prompt_password(arguments.temporary)
        accounts.add(arguments.name, arguments.role, password, arguments.temporary)
        print(f"{arguments.name} can sign in" + f" once with {password}" * arguments.temporary)
    elif action == "password":
        account, password = (
            accounts.find_by_name(arguments.name),
            _prompt_password(arguments.temporary),
        )
        accounts.set_password(account, password, arguments.temporary)
        print(f"{account.name} can sign in" + f" once with {password}" * arguments.temporary)
    elif action == "role":
        accounts.set_access(accounts.find_by_name(arguments.name), arguments.role)
    elif action == "revoke":
        accounts.revoke(accounts.find_by_name(arguments.name))
    elif action == "remove":
        accounts.remove(accounts.find_by_name(arguments.name))
    elif action == "log":
        _print_audit_log(view, arguments.json)
    else:
        _print_accounts(view, arguments.json)
    return 0


def _prompt_password(temporary: bool) -> str:
    """Return a generated password, or one from stdin. Other local users could read an argument."""
    if temporary:
        return generate_temporary_password()
    if not sys.stdin.isatty():
        return sys.stdin.readline().rstrip("\r\n")
    if (password := getpass.getpass("Password: ")) != getpass.getpass("Once more: "):
        raise PhaselibError("The two passwords differ.")
    return password


def _print_accounts(view: View, as_json: bool) -> None:
    accounts = view.accounts.list_all()
    if as_json:
        for account in accounts:
            print(
                json.dumps(
                    {
                        "name": account.name,
                        "role": account.access,
                        "sessions": account.session_count,
                    }
                )
            )
    elif accounts:
        rows = [[account.name, account.access, str(account.session_count)] for account in accounts]
        print_columns([["name", "role", "sessions"], *rows], 2)
    else:
        print("There are no accounts, so the dashboard answers only this computer.")


def _print_audit_log(view: View, as_json: bool) -> None:
    for event in view.audit_log.list_latest()[::-1]:
        timestamp = (
            datetime.datetime.fromtimestamp(event.at).astimezone().isoformat(timespec="seconds")
        )
        text = f"{timestamp}  {event.who} {event.action}  {event.what}"
        print(json.dumps(serialize(event) | {"at": timestamp}) if as_json else text)
