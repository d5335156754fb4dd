"""What to fetch from receive() of tests/programs/readable.cc, and the ports of the calls that each filter keeps."""

VALUES = " ".join(f"((struct packet *)opaque)->{name}"
                  for name in ("port", "source:ipv4", "target:ipv6", "mode", "name"))
CONDITIONS = {
    "port == htons(80)": [80],
    "port == 20480": [80],
    "port < htons(1024)": [80, 1023],
    "!(port <= htons(1024))": [8192],
    "port & htons(0x400)": [1024],
    "source == 10.0.0.0/8 && source != 10.2.0.1": [1023],
    "target == fe80::1": [1024],
    'target != "::" && mode == 0100644 && name ~ "1*.2"': [80],
}
