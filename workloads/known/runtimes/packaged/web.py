# SPDX-License-Identifier: MIT OR Apache-2.0
"""Usage: web.py SOCKET. Waitress serves a quick page, and a report that computes for two seconds."""

import sys
import time

import waitress


def build_report():
    end, total = time.monotonic() + 2, 0
    while time.monotonic() < end:
        total += sum(range(1000))
    return total


def application(environment, start_response):
    if environment["PATH_INFO"] == "/report":
        build_report()
    start_response("200 OK", [("Content-Length", "2")])
    return [b"ok"]


server = waitress.create_server(application, unix_socket=sys.argv[1])
print("ready", flush=True)
server.run()
