"""Hosts write launchers that need nothing of transpile. Each is imported only when it is asked for."""

import pkgutil

from transpile.hosts.base import Bundle, Host

__all__ = ["HOSTS", "Bundle", "Host", "get_host"]

_CLASSES = {
    "cpp": "transpile.hosts.cpp:CppHost",
    "js": "transpile.hosts.js:JsHost",
    "python": "transpile.hosts.python:PythonHost",
}
HOSTS = tuple(_CLASSES)


def get_host(name: str) -> Host:
    host: Host = pkgutil.resolve_name(_CLASSES[name])()
    return host
