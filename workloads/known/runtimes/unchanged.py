# SPDX-License-Identifier: MIT OR Apache-2.0
"""Prints the offsets at which the interpreter's code in memory differs from its file."""

import json

changed, compared = [], 0
with open("/proc/self/exe", "rb") as program, open("/proc/self/mem", "rb") as memory, open("/proc/self/maps") as maps:
    # Its headers, and its code.
    for line in list(maps)[:2]:
        addresses, _, offset = line.split()[:3]
        start, end = (int(address, 16) for address in addresses.split("-"))
        memory.seek(start)
        program.seek(int(offset, 16))
        loaded, stored = memory.read(end - start), program.read(end - start)
        compared += len(loaded)
        if loaded != stored:
            changed += [int(offset, 16) + at for at, byte in enumerate(loaded) if byte != stored[at]]
print(json.dumps({"changed": changed, "compared": compared}))
