"""A place in the list of runs. Unlike an offset, it stays put while new runs arrive."""

import base64

from leakledger_core.terms import Id, Record, Time


class Cursor(Record):
    listed: Time
    id: Id

    def encode(self) -> str:
        return base64.urlsafe_b64encode(self.model_dump_json().encode()).decode().rstrip("=")

    @classmethod
    def decode(cls, text: str) -> "Cursor":
        try:
            return cls.model_validate_json(base64.urlsafe_b64decode(text + "=="))
        except ValueError:
            raise ValueError("pass the `next` of the page before, unchanged") from None
