from dataclasses import dataclass


@dataclass(frozen=True)
class Person:
    """Known by an address, by an account in a chat service, or by both."""

    address: str = ""
    account: str = ""
    name: str = ""

    @classmethod
    def written(cls, text: str) -> "Person":
        return cls(address=text.strip().lower()) if "@" in text else cls(account=text.strip())

    def __str__(self) -> str:
        return self.address or self.account

    def is_same(self, other: "Person") -> bool:
        return bool(
            (self.address and self.address == other.address)
            or (self.account and self.account == other.account)
        )
