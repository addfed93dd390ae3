"""Once imported, it refuses connections and lookups beyond loopback, and lists them in a file."""

import os
import sys

report = os.environ.get("NETWORK_GUARD_REPORT", os.devnull)
broker_ports = os.environ.get("NETWORK_GUARD_BROKER_PORTS", "").split()

# Each audit event's arguments, as an address that starts with a host and a port.
ADDRESSES = {
    "socket.connect": lambda _, address: address,
    "socket.sendto": lambda _, address: address,
    "socket.sendmsg": lambda _, address: address,
    "socket.getaddrinfo": lambda host, port, *_: (host, port),
    "socket.gethostbyname": lambda host: (host, None),
    "socket.gethostbyaddr": lambda host: (host, None),
    "socket.getnameinfo": lambda address: address,
}


def is_local(host):
    from ipaddress import ip_address

    try:
        address = ip_address(host.removeprefix("::ffff:"))
    except ValueError:
        return host in ("", "localhost")
    return address.is_loopback or address.is_unspecified


def refuse_outside(event, arguments):
    if event not in ADDRESSES:
        return
    address = ADDRESSES[event](*arguments)
    if not isinstance(address, tuple) or not isinstance(address[0], str | bytes):
        return  # a Unix socket, a socket that is connected already, or no host
    host, port = os.fsdecode(address[0]), address[1]
    if not is_local(host) and str(port) not in broker_ports:
        attempt = f"{event} to {host}, port {port}, by {sys.argv[0]}"
        with open(report, "a") as file:
            print(attempt, file=file)
        raise PermissionError(f"tests stay on loopback: {attempt}")


sys.addaudithook(refuse_outside)
