"""Keep passwords, keys and people out of what a command prints and saves."""

import re
from collections.abc import Iterable
from urllib.parse import quote, unquote

_SCHEME = re.compile(r"[a-zA-Z][\w+.:-]*://|jdbc:\w+:(thin:|oci:)?")
_PARAMETERS = re.compile(r"[?;#&][\w.%-]+=")
_CONTAINER_SCHEMES = ("abfs", "wasb")  # where a container's name comes before the "@"
_SECRET_KEY = re.compile(r"password|pwd|secret|token|credential|key|sig", re.I)
_PERSON = re.compile(r"[^\s'\"@(,]+@[^\s'\"@),]+|\d{9,}|\d{4}([ -]\d{4}){2,}")
_MIN_SECRET_LENGTH = 4  # hiding a shorter one would garble every message
_HIDDEN = "***"


def without_secrets(uri: str) -> str:
    """Without user, password and parameters. Where they could end in two places, the later counts."""
    if not (scheme := _SCHEME.match(uri)):
        return uri
    rest = uri[scheme.end() :]
    before_at, _, after_at = rest.rpartition("@")
    if _PARAMETERS.search(before_at):  # a password may hold "?a=", and a parameter "@"
        return scheme[0] + _HIDDEN
    is_container = uri.startswith(_CONTAINER_SCHEMES) and ":" not in before_at
    is_in_path = "/" in before_at and ":" not in before_at and scheme[0].endswith("//")
    place = rest if is_container or is_in_path else after_at
    return scheme[0] + _PARAMETERS.split(place)[0]


def without_people(condition: str) -> str:
    """A filter without the e-mail addresses and long numbers that it names."""
    return _PERSON.sub(_HIDDEN, condition)


class Secrets:
    """Those among a command's arguments, to be hidden wherever a library may quote them."""

    def __init__(self, words: Iterable[str]) -> None:
        self._stand_ins: dict[str, str] = {}
        for word in words:
            key, _, value = word.partition("=")
            if _SCHEME.match(word) or _SCHEME.match(value):
                self._add_uri(word if _SCHEME.match(word) else value)
            elif _SECRET_KEY.search(key):
                self._add(value)

    def hide(self, text: str) -> str:
        for secret in sorted(self._stand_ins, key=len, reverse=True):
            text = text.replace(secret, self._stand_ins[secret])
        return text

    def _add_uri(self, uri: str) -> None:
        if without_secrets(uri) == uri:
            return
        self._stand_ins[uri] = without_secrets(uri)
        login = _SCHEME.sub("", uri, count=1).rpartition("@")[0]
        password = login.partition(":")[2] or login
        # Hadoop takes a "/" in a password for the start of the path, and may quote either side.
        for part in [password, *password.split("/")]:
            self._add(part)
        for key, value in re.findall(r"[?;#&]([\w.%-]+)=([^;&]*)", uri):
            if _SECRET_KEY.search(key):
                self._add(value)

    def _add(self, secret: str) -> None:
        if len(secret) >= _MIN_SECRET_LENGTH:
            self._stand_ins |= dict.fromkeys([secret, quote(secret), unquote(secret)], _HIDDEN)
